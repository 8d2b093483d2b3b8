package web

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
)

// contentPolicy lets the page load its own files and nothing else, and makes the browser refuse to parse any string as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// guarded turns away other sites' pages, even those whose name leads to loopback.
// Host may have any port, since a tunnel changes it.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin") // with no-referrer, a POST's Origin may be "null"
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		switch origin := r.Header.Get("Origin"); {
		case !loopback((&url.URL{Host: r.Host}).Hostname()):
			refuse(w, http.StatusForbidden, "the dashboard answers only to localhost; use the link that `lull web` printed")
		case origin != "" && origin != "http://"+r.Host:
			refuse(w, http.StatusForbidden, "the dashboard answers only its own pages")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// withToken takes the token only from a header. A cookie would go to every port of the host.
func withToken(token string, next http.Handler) http.Handler {
	want := []byte("Bearer " + token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "this needs the token from the link that `lull web` printed, as `Authorization: Bearer TOKEN`")
			return
		}
		next.ServeHTTP(w, r)
	})
}
