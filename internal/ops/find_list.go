package ops

import (
	"errors"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/tesseract"
)

// A clusterList fills the arrays of clusters of one call, from one batch after another.
type clusterList struct {
	server *Server
	call   *tesseract.Call
	arrays clusters
	room   int // rows in the arrays

	total  int      // clusters so far, also those that found no room
	counts []uint64 // in each frame
	ends   []int32  // where the clusters of each frame end
}

func (l *clusterList) add(batch *cluster.Batch) error {
	if n := min(batch.Total(), l.room-l.total); n > 0 {
		if err := l.unpack(batch, n, l.total); err != nil {
			return err
		}
	}
	for _, n := range batch.Counts() {
		l.total += n
		l.counts = append(l.counts, uint64(n))
		l.ends = append(l.ends, int32(min(l.total, math.MaxInt32)))
	}
	return nil
}

// finish writes the counts, and pads the arrays.
func (l *clusterList) finish(out *findOut) error {
	kept, a := min(l.total, l.room), l.arrays
	area := a.Values.Shape()[1] * a.Values.Shape()[2]
	return errors.Join(putCounts(out.Counts, l.counts...), putCounts(out.NClusters, uint64(l.total)), l.label(),
		zeroFrom(l.call, a.X, kept), zeroFrom(l.call, a.Y, kept), zeroFrom(l.call, a.Values, kept*area))
}

// warnings tells of clusters that found no room, unless none was asked for.
func (l *clusterList) warnings() []frame.Warning {
	if l.total <= l.room || l.room == 0 {
		return nil
	}
	return []frame.Warning{report.Warningf("too_many_clusters",
		"%d clusters were found, and the list has only the first %d; raise max_clusters, or send fewer frames", l.total, l.room)}
}

// unpack copies the first n records of a batch into the list, from row at on.
func (l *clusterList) unpack(batch *cluster.Batch, n, at int) error {
	s, c, list := l.server, l.call, l.arrays
	records, err := batch.DeviceRecords()
	if err != nil {
		return err
	}
	area := list.Values.Shape()[1] * list.Values.Shape()[2]
	if c.Device().IsGPU() {
		err := launch(c, s.kernels.unpack, n*(area+1), 1, records.Arg(), device.Arg(n), device.Arg(area),
			list.X.Arg()+device.Arg(2*at), list.Y.Arg()+device.Arg(2*at), list.Values.Arg()+device.Arg(4*area*at))
		return errors.Join(err, settle(c)) // the finder is about to reuse the records
	}
	words, values := raw.As[uint32](records.Bytes()), raw.As[uint32](list.Values.Bytes())[at*area:]
	x, y := raw.As[uint16](list.X.Bytes())[at:], raw.As[uint16](list.Y.Bytes())[at:]
	spread(n, area, func(from, to int) {
		for i := from; i < to; i++ {
			record := words[i*(area+1):][:area+1]
			x[i], y[i] = uint16(record[0]), uint16(record[0]>>16)
			copy(values[i*area:], record[1:])
		}
	})
	return nil
}

// label writes each cluster's frame.
func (l *clusterList) label() error {
	s, c, frames, ends := l.server, l.call, l.arrays.Frame, l.ends
	if c.Device().IsGPU() {
		onGPU, err := c.New(frame.Int32, len(ends))
		if err == nil {
			err = put(onGPU, ends)
		}
		if err != nil {
			return err
		}
		return launch(c, s.kernels.label, frames.Size(), 1, onGPU.Arg(), device.Arg(len(ends)), frames.Arg(), device.Arg(frames.Size()))
	}
	labels, next := raw.As[int32](frames.Bytes()), 0
	for i := range labels {
		for next < len(ends) && int(ends[next]) <= i {
			next++
		}
		labels[i] = int32(next)
		if next == len(ends) {
			labels[i] = -1
		}
	}
	return nil
}
