package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// How long the node may take. A change may have to wait for checkpoints.
const (
	readPatience   = 15 * time.Second
	changePatience = 10 * time.Minute
)

func api(node *client.Lasting, flags RetryFlags) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/token", func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, done{"the token is good"}) })
	mux.Handle("GET /api/nodes", answer(node, nodes))
	mux.Handle("GET /api/usage", answer(node, usage))
	mux.Handle("GET /api/services", answer(node, services))
	mux.Handle("GET /api/timeline", answer(node, recentTimeline))
	mux.Handle("GET /api/jobs", answer(node, jobs))
	mux.Handle("GET /api/jobs/{job}", answer(node, why))
	mux.Handle("GET /api/jobs/{job}/tasks", answer(node, tasks))
	mux.Handle("GET /api/jobs/{job}/timeline", answer(node, jobTimeline))
	mux.Handle("GET /api/jobs/{job}/log", answer(node, tail))
	mux.Handle("GET /api/jobs/{job}/logs", answer(node, tails))
	mux.Handle("POST /api/jobs/{job}/hold", answer(node, hold))
	mux.Handle("POST /api/jobs/{job}/start", answer(node, start))
	mux.Handle("POST /api/jobs/{job}/cancel", answer(node, cancel))
	mux.Handle("POST /api/jobs/{job}/retry", answer(node, flags.retry))
	mux.Handle("POST /api/jobs/{job}/fetch", answer(node, fetch))
	mux.Handle("GET /api/owner", answer(node, owner))
	mux.Handle("POST /api/owner/pause", answer(node, pause))
	mux.Handle("POST /api/owner/resume", answer(node, resume))
	mux.Handle("POST /api/owner/evict", answer(node, evict))
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, "there is no "+r.Method+" at that path; docs/reference/web.md lists the calls")
	})
	return mux
}

// request is one to the API.
type request struct{ *http.Request }

// badRequest is a mistake in one.
type badRequest struct{ error }

func (r request) get(name string) string { return r.URL.Query().Get(name) }

func (r request) job() *pb.JobRef { return &pb.JobRef{Id: wire.Text(r.PathValue("job"))} }

// number returns nil for a parameter that is not given.
func (r request) number(name string, least, most int64) (*int64, error) {
	if r.get(name) == "" {
		return nil, nil
	}
	n, err := strconv.ParseInt(r.get(name), 10, 64)
	if err != nil || n < least || n > most {
		return nil, badRequest{fmt.Errorf("%s must be a whole number from %d to %d", name, least, most)}
	}
	return &n, nil
}

func (r request) duration(name string, otherwise, most time.Duration) (time.Duration, error) {
	if r.get(name) == "" {
		return otherwise, nil
	}
	d, err := model.ParseDuration(r.get(name))
	if err != nil || d < time.Second || d > most {
		return 0, badRequest{fmt.Errorf("%s must be a duration such as 15m or 2h, from 1s to %.0fh", name, most.Hours())}
	}
	return d, nil
}

// choice returns one of the options, which is the first if the parameter is not given.
func (r request) choice(name string, options ...string) (string, error) {
	given := cmp.Or(r.get(name), options[0])
	if !slices.Contains(options, given) {
		return "", badRequest{fmt.Errorf("%s must be one of %s", name, strings.TrimPrefix(strings.Join(options, ", "), ", "))}
	}
	return given, nil
}

func or[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}

func answer[T any](node *client.Lasting, ask func(context.Context, *client.Client, request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		patience := readPatience
		if r.Method == http.MethodPost {
			patience = changePatience
		}
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		var reply T
		err := node.Do(func(c *client.Client) (err error) {
			reply, err = ask(ctx, c, request{r})
			return err
		})
		_, bad := errors.AsType[badRequest](err)
		switch code := status.Code(err); {
		case err == nil:
			send(w, http.StatusOK, reply)
		case bad:
			refuse(w, http.StatusBadRequest, err.Error())
		case errors.Is(err, client.ErrNoDaemon), code == codes.Unavailable:
			refuse(w, http.StatusServiceUnavailable, "the node on this machine is not running; start it with `lull up`")
		case code == codes.DeadlineExceeded:
			refuse(w, http.StatusGatewayTimeout, "the node did not answer in time; see `lull doctor`")
		case code == codes.NotFound:
			refuse(w, http.StatusNotFound, client.Explain(err).Error())
		default:
			refuse(w, http.StatusConflict, client.Explain(err).Error())
		}
	}
}

func send[T any](w http.ResponseWriter, code int, reply T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(reply) // the browser may have left
}

func refuse(w http.ResponseWriter, code int, why string) {
	send(w, code, struct {
		Error string `json:"error"`
	}{why})
}

// done is the reply to a change.
type done struct {
	Message string `json:"message"`
}
