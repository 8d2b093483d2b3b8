package attach

import (
	"bytes"
	"reflect"
	"testing"
)

func FuzzCommandLine(f *testing.F) {
	line := &CommandLine{Dir: "/a b", Umask: 0o27, Streams: Streams{Merged: true, OutPipe: 1 << 40}, Args: []string{"-c", "", "\xff"}, Env: []string{"A=1"}}
	frame := line.Event().Frame()
	e, err := ReadEvent(bytes.NewReader(frame))
	if got, wrong := ParseCommandLine(e); err != nil || wrong != nil || !reflect.DeepEqual(got, line) {
		f.Fatalf("got %+v (%v, %v)", got, err, wrong)
	}
	f.Add(frame)
	f.Add(Event{Kind: Command, Number: 3, Text: "0\x00"}.Frame())
	f.Fuzz(func(t *testing.T, frame []byte) {
		e, _ := ReadEvent(bytes.NewReader(frame))
		line, err := ParseCommandLine(e)
		if err != nil {
			return
		}
		if again, err := ParseCommandLine(line.Event()); err != nil || !reflect.DeepEqual(again, line) {
			t.Errorf("%+v came back as %+v (%v)", line, again, err)
		}
	})
}
