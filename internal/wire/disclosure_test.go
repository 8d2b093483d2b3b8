package wire

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/lullpool/lull/internal/wire/filespb"
	_ "github.com/lullpool/lull/internal/wire/poolpb"
)

// jobParts are the messages that hold what a job is.
var jobParts = []protoreflect.Name{"Job", "Command", "Script", "Workspace", "Steering", "Assignment", "JobStatus", "Named"}

// audiences says who gets a job, or part of one, from each call and field that can carry it.
var audiences = map[string][]string{
	"a host that the job may run on, and its home": {
		"Node.Talk", "Ask.job", "Order.add", "Report.running", "Outcome.assignment", "Node.Attach", "Node.Exec", "Node.Snapshot", "Entry.command",
	},
	"such a host gets what home.Prober gives, and any other nothing": {"Node.Probe"},
	"any node gets home.Outline":                                     {"Manager.Search", "SearchRequest.job", "SearchRequest.steering"},
	"the home that the user chose":                                   {"Home.Accept", "Batch.job", "Batch.steering"},
	"a standby that the job may run on, or that its user trusts":     {"Standby.Copy", "CopyHeader.outline"},
	"the job's user, as the home checks": {
		"Home.Place", "Placement.job", "Home.Results", "Jobs.Status", "Jobs.List", "Jobs.Why", "WhyReply.status", "Jobs.Cancel", "Jobs.Start",
		"ResultPage.status", "ResultPage.workspace", "Home.Take", "Jobs.Tasks", "Jobs.Browse", "Jobs.Hold", "Home.Exec", "Home.Snapshots",
	},
	"any member, of services' names and facts; of a job, its user": {
		"Directory.Describe", "Directory.List", "Services.Steer",
	},
	"nobody beyond the Unix socket or the node's own disk": {
		"Work.Run", "Work.Submit", "Work.Await", "Work.Place", "Work.Grant", "Request.command", "Request.steering", "Submission.job", "Submission.status",
		"Names.Resolve", "Names.List", "Resolution.named", "Listing.names", "Connections.Steer", "Work.Fetch", "Fetched.status", "Work.Requested", "Work.Retry",
	},
}

func carriesJob(message protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) bool {
	if message == nil || seen[message.FullName()] {
		return false
	}
	seen[message.FullName()] = true
	for i := range message.Fields().Len() {
		if carriesJob(message.Fields().Get(i).Message(), seen) {
			return true
		}
	}
	return slices.Contains(jobParts, message.Name())
}

// carriers lists the fields that are part of a job, in messages that are not.
func carriers(messages protoreflect.MessageDescriptors) (names []string) {
	for i := range messages.Len() {
		message := messages.Get(i)
		names = append(names, carriers(message.Messages())...)
		for k := range message.Fields().Len() {
			field := message.Fields().Get(k)
			if part := field.Message(); part != nil && slices.Contains(jobParts, part.Name()) && !slices.Contains(jobParts, message.Name()) {
				names = append(names, string(message.Name()+"."+field.Name()))
			}
		}
	}
	return names
}

func TestEveryCallThatCarriesAJobHasAnAudience(t *testing.T) {
	var found, listed []string
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if file.Package() != "lull.v1" {
			continue
		}
		found = append(found, carriers(file.Messages())...)
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for k := range service.Methods().Len() {
				method, seen := service.Methods().Get(k), map[protoreflect.FullName]bool{}
				if carriesJob(method.Input(), seen) || carriesJob(method.Output(), seen) {
					found = append(found, string(service.Name()+"."+method.Name()))
				}
			}
		}
	}
	for _, names := range audiences {
		listed = append(listed, names...)
	}
	for _, name := range found {
		if !slices.Contains(listed, name) {
			t.Errorf("%s carries part of a job. Decide who may get it, and list it in audiences. "+
				"If a node that may not run the job can, send home.Outline, and make the call in TestHostsLearnOnlyTheSizeOfJobsThatMayNotRunThere", name)
		}
	}
	for _, name := range listed {
		if !slices.Contains(found, name) {
			t.Errorf("%s carries no job any more; take it out of audiences", name)
		}
	}
}
