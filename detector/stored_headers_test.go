package detector

import (
	"context"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func TestHeadersAreThoseOfTheDeliveredFrames(t *testing.T) {
	f := newFixture(t, "Jungfrau", 4, 6, 2, 1)
	f.port(0, 0, 0, 4, 6, complete(1, 1, 2, 3, 4, 5))
	f.port(1, 4, 0, 4, 6, complete(1, 1, 3, 4, 5))
	into := must(frame.New(device.CPU(), frame.Uint16, 2, 8, 6))
	for keep, want := range map[bool][]uint64{
		false: {1, 1, 3, 3, 4, 4, 5, 5},
		true:  {1, 1, 2, 0, 3, 3, 4, 4, 5, 5},
	} {
		run := open(t, f.master(nil), Options{KeepIncomplete: keep})
		var got []uint64
		for run.Tell() < 5 {
			must(run.Read(context.Background(), into)).Release()
			for header := range slices.Chunk(run.Headers(), headerBytes) {
				got = append(got, binary.LittleEndian.Uint64(header))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("KeepIncomplete %v: the headers have the numbers %v, want %v", keep, got, want)
		}
	}
}

func TestBlankHeadersNeedKeepIncomplete(t *testing.T) {
	f := newFixture(t, "Jungfrau", 4, 6, 1, 1)
	records := complete(1, 0, 1, 2, 3)
	for i := range records {
		records[i].edit = func(header []byte) { clear(header) }
	}
	f.port(0, 0, 0, 4, 6, records)
	refused(t, f.master(nil), Options{}, "does not begin with")
	run := open(t, f.master(nil), Options{KeepIncomplete: true})
	expect(t, run, 3, upTo(0, 3), pixel)
	expectSummary(t, run, "4 0 0 0 blank_headers")

	records[1].edit = nil // zeros among real headers are damage
	f.port(0, 0, 0, 4, 6, records)
	refused(t, f.master(nil), Options{KeepIncomplete: true}, "does not begin with")
}
