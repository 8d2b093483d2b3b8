package wire

import (
	"cmp"
	"math"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func fromWait(d time.Duration) int32 {
	if d > math.MaxInt32*time.Second {
		return -1
	}
	return int32((d + time.Second - 1) / time.Second)
}

func wait(seconds int32) time.Duration {
	if seconds < 0 {
		return model.Forever
	}
	return time.Duration(seconds) * time.Second
}

func fromOpening(o model.Opening) *pb.Wait {
	if o == (model.Opening{}) {
		return nil
	}
	return &pb.Wait{Latest: fromWait(o.Latest), Expected: fromWait(o.Expected), Stuck: o.Stuck, Never: o.Never}
}

func opening(o *pb.Wait) model.Opening {
	return model.Opening{Latest: wait(o.GetLatest()), Expected: wait(o.GetExpected()), Stuck: o.GetStuck(), Never: o.GetNever()}
}

func fromBooking(b model.Booking) *pb.Booking {
	if b == (model.Booking{}) {
		return nil
	}
	return &pb.Booking{Kind: uint32(b.Kind), From: fromOpening(b.From), Ticket: b.Ticket}
}

func booking(b *pb.Booking) model.Booking {
	return model.Booking{Kind: model.BookingKind(min(b.GetKind(), uint32(model.Watch))), From: opening(b.GetFrom()), Ticket: ticket(b.GetTicket())}
}

func fromOutlook(o model.Outlook) *pb.Outlook {
	if o == (model.Outlook{}) {
		return nil
	}
	out := &pb.Outlook{Frees: Each(o.Frees[:], fromWait)}
	if o.Reserved {
		out.Beside, out.Opening = uint32(o.Beside), cmp.Or(fromOpening(o.Opening), &pb.Wait{})
	}
	return out
}

func outlook(o *pb.Outlook) model.Outlook {
	out := model.Outlook{Reserved: o.GetOpening() != nil, Beside: count(o.GetBeside()), Opening: opening(o.GetOpening())}
	copy(out.Frees[:], Each(o.GetFrees(), wait))
	return out
}
