// Package web is the dashboard: some static files, and a JSON API that asks the
// node as the command line does, so it has just the rights of the user who runs it.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/lullpool/lull/internal/client"
)

//go:embed static
var static embed.FS

// ParseAddress checks where someone wants the dashboard to listen.
func ParseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", errors.New("give HOST:PORT, such as 127.0.0.1:7780; port 0 is any free one")
	}
	if host == "" || host == "localhost" { // not left to the resolver
		host = "127.0.0.1"
	}
	if !loopback(host) {
		return "", errors.New("the dashboard listens only on loopback; to see it from another machine, use --listen 127.0.0.1:7780 here and `ssh -L 7780:127.0.0.1:7780 HOST` there")
	}
	return net.JoinHostPort(host, port), nil
}

// Serve runs the dashboard until ctx ends. Once it listens, it calls ready with the link to it.
func Serve(ctx context.Context, address string, node *client.Lasting, flags RetryFlags, ready func(link string)) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; give --listen another port, or port 0 for any free one", err)
	}
	files, err := fs.Sub(static, "static")
	if err != nil {
		return err
	}
	token := rand.Text()
	mux := http.NewServeMux()
	mux.Handle("/api/", withToken(token, api(node, flags)))
	pages := http.NewServeMux()
	pages.Handle("GET /", http.FileServerFS(files))
	mux.Handle("/", pages)
	server := &http.Server{Handler: guarded(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	// A browser sends a fragment to no server, and the page keeps it in storage that only this port can read.
	ready(fmt.Sprintf("http://%s/#token=%s", listener.Addr(), token))
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
