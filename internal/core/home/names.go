package home

import (
	"cmp"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// nameLife is how long a host that has left the view keeps its name after its last claim, for results that are still on their way.
const nameLife = time.Hour

// formerName is the name of a host that has left the view.
type formerName struct {
	name  string
	until model.Time // 0 until a pulse has found the host without claims
}

// Name returns a host's name, or its ID if the view has none.
func (h *Home) Name(host model.NodeID) string {
	if ad := h.view.Get(host); ad != nil {
		return ad.Name
	}
	return cmp.Or(h.formerly[host].name, string(host))
}

// Met notes the name of a host that reports, which after a restart the view may lack.
func (h *Home) Met(host model.NodeID, name string) {
	if h.view.Get(host) == nil {
		h.formerly[host] = formerName{name: name}
	}
}

// keepName notes the name of a host that is about to leave the view.
func (h *Home) keepName(host model.NodeID) { h.formerly[host] = formerName{name: h.Name(host)} }

// forgetNames drops the names that nothing has needed for a while.
func (h *Home) forgetNames() {
	for host, former := range h.formerly {
		switch {
		case len(h.onHost[host]) > 0:
			h.formerly[host] = formerName{name: former.name}
		case former.until == 0:
			h.formerly[host] = formerName{former.name, h.now.Add(nameLife)}
		case h.now >= former.until:
			delete(h.formerly, host)
		}
	}
}
