package translate

import (
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/wire/pb"
)

func TestAQuestionsPathCannotDrawOnTheTerminal(t *testing.T) {
	question := &pb.Question{Host: "bob", Path: []byte("/a\x1b[2K\u202eb\n")}
	events := new(Run).Events(&pb.RunOutput{Body: &pb.RunOutput_Question{Question: question}})
	if len(events) != 1 || !strings.Contains(events[0].Text, `on bob, which you have not trusted, wants to read "/a\x1b[2K\u202eb\n". Allow`) {
		t.Errorf("it shows %+v", events)
	}
}
