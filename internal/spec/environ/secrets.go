package environ

import (
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
)

// This file guesses which variables hold credentials. It runs on the whole environment
// before every task, so it uses no regular expression, which would have to be compiled first.

// isSecret reports whether a variable looks like a credential. The more its name
// suggests one, the plainer its value has to be to pass.
func isSecret(name, value string) bool {
	if value == "" {
		return false
	}
	var secret bool
	switch suspicionOf(name) {
	case certain:
		secret = true
	case likely:
		secret = !isSwitchOrCount(value) && !isPath(value)
	case possible:
		secret = looksRandom(value) && !isPath(value)
	case place:
		secret = !isPath(value)
	}
	return secret || holdsCredential(value)
}

// suspicion is how much a variable's name suggests a credential.
type suspicion uint8

const (
	none     suspicion = iota
	possible           // SORT_KEY, MAX_TOKEN, AUTH_MODE
	likely             // API_KEY, GITHUB_TOKEN, DB_PASS
	place              // PASSWORD_FILE, GOOGLE_APPLICATION_CREDENTIALS: it may say only where one is
	certain            // PGPASSWORD, CLIENT_SECRET
)

var (
	// Endings end a word of a name, as in PGPASSWORD, so TOKENIZERS_PARALLELISM has none.
	certainEndings = []string{"SECRET", "SECRETS", "PASSWORD", "PASSWORDS", "PASSWD", "PASSPHRASE"}
	placeEndings   = []string{"CREDENTIAL", "CREDENTIALS"}
	likelyEndings  = []string{"TOKEN", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "ACCOUNTKEY", "SSHPASS"}

	placeWords    = []string{"FILE", "DIR", "PATH"}
	likelyWords   = []string{"PASS", "PWD", "PW", "AUTH", "AUTHORIZATION", "PAT", "COOKIE", "JWT"}
	possibleWords = []string{"KEY", "KEYS", "TOKENS", "CREDS", "SALT", "WEBHOOK", "BEARER"}
	// lockWords make a KEY likely, and settingWords make a TOKEN or a PASS merely possible.
	lockWords    = []string{"API", "ACCESS", "PRIVATE", "AUTH", "APP", "MASTER", "ADMIN", "LICENSE", "ENCRYPTION", "SIGNING", "DEPLOY", "ACCOUNT"}
	settingWords = []string{
		"MAX", "MIN", "NUM", "N", "PER", "USE", "FIRST", "SECOND", "THIRD", "LAST", "FINAL", "SINGLE", "MULTI", "TWO", "START", "STOP", "END",
		"PAD", "BOS", "EOS", "UNK", "SEP", "CLS", "MASK", "RENDER", "OPT", "COMPILER", "LOW", "HIGH", "BAND", "FORWARD", "BACKWARD",
	}
)

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
func notAlnum(r rune) bool { return !isDigit(r) && !isLetter(r) }

func suspicionOf(name string) suspicion {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return !isLetter(r) })
	if len(words) == 0 {
		return none
	}
	ends := func(word string, endings []string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	}
	has := func(endings []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return ends(word, endings) })
	}
	last, before := words[len(words)-1], ""
	if len(words) > 1 {
		before = words[len(words)-2]
	}
	switch {
	case has(certainEndings) && !slices.Contains(placeWords, last), name == "MYSQL_PWD":
		return certain
	case has(certainEndings), has(placeEndings):
		return place
	case name == "PWD":
		return none
	case last == "KEY" && slices.Contains(lockWords, before):
		return likely
	case (ends(last, likelyEndings) || slices.Contains(likelyWords, last)) && !slices.Contains(settingWords, before):
		return likely
	case has(likelyEndings), slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(likelyWords, word) || slices.Contains(possibleWords, word)
	}):
		return possible
	}
	return none
}

// isSwitchOrCount passes no number long enough to be a PIN.
func isSwitchOrCount(value string) bool {
	return len(value) <= 3 && strings.TrimFunc(value, isDigit) == "" ||
		slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "none", "auto"}, strings.ToLower(value))
}

// isPath tells a path from base64, which has slashes too but no dots.
func isPath(value string) bool {
	if !strings.Contains(value, "/") || strings.ContainsAny(value, "\n?") {
		return false
	}
	if ext := path.Ext(value); len(ext) > 1 && len(ext) <= 12 && strings.ToLower(ext) == ext && !strings.ContainsFunc(ext[1:], notAlnum) {
		return true
	}
	if first, _, _ := strings.Cut(value, "/"); !slices.Contains([]string{"", ".", "..", "~"}, first) {
		return false
	}
	if !looksRandom(value) {
		return true
	}
	// Temporary directories have random names.
	dir := path.Dir(value)
	info, err := os.Stat(dir)
	return path.IsAbs(dir) && dir != "/" && err == nil && info.IsDir()
}

// looksRandom reports whether a value seems made by a generator, and not of words and numbers.
func looksRandom(value string) bool {
	changes, length := 0, 0
	for run := range strings.FieldsFuncSeq(value, notAlnum) {
		here := changesOfKind(run)
		isHex := strings.Trim(run, "0123456789abcdefABCDEF") == ""
		if len(run) >= 16 && here == 0 || len(run) >= 24 || len(run) >= 12 && isHex && here > 0 || len(run) >= 8 && here >= 3 && 4*here >= len(run) {
			return true
		}
		changes, length = changes+here, length+len(run)
	}
	for _, symbol := range "!#$%^&*+" {
		changes += strings.Count(value, string(symbol))
	}
	return changes >= 4 && 3*changes >= length
}

// changesOfKind counts where letters and digits meet, and where lower case turns to upper.
func changesOfKind(run string) (changes int) {
	for i := 1; i < len(run); i++ {
		a, b := rune(run[i-1]), rune(run[i])
		if isDigit(a) != isDigit(b) || unicode.IsLower(a) && unicode.IsUpper(b) {
			changes++
		}
	}
	return changes
}

// holdsCredential finds what is a credential under any name, anywhere in a value.
func holdsCredential(value string) bool {
	if strings.Contains(value, "PRIVATE KEY-----") || strings.Contains(value, "PRIVATE KEY BLOCK-----") {
		return true
	}
	previous := ""
	for word := range strings.FieldsSeq(value) {
		if word = strings.Trim(word, `"'`); hasURLPassword(word) || hasToken(word) || assignsSecret(word) {
			return true
		}
		if (strings.HasSuffix(previous, "Bearer") || strings.HasSuffix(previous, "Basic")) && looksRandom(word) {
			return true
		}
		previous = word
	}
	return false
}

// hasURLPassword finds scheme://user:password@host, a token in the place of the user, or a chat's webhook.
func hasURLPassword(word string) bool {
	for {
		var isURL bool
		if _, word, isURL = strings.Cut(word, "://"); !isURL {
			return false
		}
		if strings.HasPrefix(word, "hooks.slack.com/services/") || strings.HasPrefix(word, "discord.com/api/webhooks/") {
			return true
		}
		login, host, hasLogin := strings.Cut(word, "@")
		if !hasLogin || strings.Contains(login, "://") || strings.HasPrefix(host, "sha256:") { // that is an image's digest
			continue
		}
		user, password, _ := strings.Cut(login, ":")
		// People leave a slash in a password unescaped, but in host:80/a@b there is no login at all.
		port, _, hasSlash := strings.Cut(password, "/")
		switch {
		case strings.ContainsAny(user, "/?["), hasSlash && port != "" && strings.TrimFunc(port, isDigit) == "":
		case password != "", len(user) >= 20 && looksRandom(user):
			return true
		}
	}
}

// tokenShapes are how well-known tokens begin, and how many letters and digits must
// follow in one run. Those that need none have beginnings that no ordinary word has.
var tokenShapes = []struct {
	prefix string
	run    int
}{
	{"ghp_", 0}, {"gho_", 0}, {"ghu_", 0}, {"ghs_", 0}, {"ghr_", 0}, {"github_pat_", 0}, {"glpat-", 0}, {"glrt-", 0},
	{"xoxb-", 0}, {"xoxp-", 0}, {"xoxa-", 0}, {"xoxs-", 0}, {"xapp-", 0}, {"sk_live_", 0}, {"sk_test_", 0}, {"rk_live_", 0}, {"whsec_", 0},
	{"sk-ant-", 0}, {"sk-proj-", 0}, {"sk-", 20}, {"hf_", 30}, {"gsk_", 30}, {"npm_", 30}, {"pypi-AgE", 0}, {"dckr_pat_", 0}, {"dop_v1_", 0}, {"shpat_", 0},
	{"AKIA", 16}, {"ASIA", 16}, {"AIza", 0}, {"ya29.", 0}, {"GOCSPX-", 0}, {"hvs.", 20}, {"SG.", 20}, {"tskey-", 20}, {"AGE-SECRET-KEY-", 0},
	{"lull1", 40}, {"peerlull1", 40},
}

// minTokenTail is the least that follows any of those beginnings.
const minTokenTail = 16

func hasToken(word string) bool {
	if len(word) < minTokenTail || word[0] == '/' { // a directory may be named anything, and PATH must go
		return false
	}
	for token := range strings.FieldsFuncSeq(word, func(r rune) bool { return notAlnum(r) && r != '_' && r != '-' && r != '.' }) {
		if strings.HasPrefix(token, "eyJ") && strings.Count(token, ".") >= 2 && len(token) > 2*minTokenTail { // a JSON web token
			return true
		}
		for _, shape := range tokenShapes {
			tail, is := strings.CutPrefix(token, shape.prefix)
			if is && len(tail) >= minTokenTail && slices.ContainsFunc(strings.FieldsFunc(tail, notAlnum), func(run string) bool { return len(run) >= shape.run }) {
				return true
			}
		}
	}
	return false
}

// assignsSecret finds a setting within a value, as in a connection string, a URL's query or a list of flags.
func assignsSecret(word string) bool {
	if !strings.Contains(word, "=") {
		return false
	}
	for part := range strings.FieldsFuncSeq(word, func(r rune) bool { return r == ';' || r == '&' || r == '?' || r == ',' }) {
		name, value, _ := strings.Cut(part, "=")
		value = strings.Trim(value, `"'`)
		// A shell function's password=$1 holds none, nor does a pattern of LS_COLORS, nor a path.
		if value == "" || value[0] == '$' || strings.ContainsAny(name, "*/") {
			continue
		}
		var secret bool
		switch level := suspicionOf(name); {
		case level == certain, strings.EqualFold(name, "pwd"):
			secret = !isSwitchOrCount(value)
		case level != none, name == "sig":
			secret = len(value) >= minTokenTail && looksRandom(value)
		}
		if secret && !isPath(value) {
			return true
		}
	}
	return false
}
