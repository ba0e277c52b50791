package detector

import (
	"github.com/photonflow/photonflow/internal/uncached"
)

// pieceBytes is the most that a thread reads at once for a GPU. It fits a core's own cache, and is
// short enough that all threads end a batch together.
const pieceBytes = 128 << 10

// pieces returns into how many each image of the windows is cut on its way to pinned memory. It is
// 0 for images that must be unpacked or put in order, and if each piece would have to open its file.
func (r *recordReader) pieces() (n int) {
	for _, p := range r.ports {
		if p.size == 0 {
			continue
		}
		last := p.find(p.next + p.size - 1)
		if !r.isDirect(p.tile) || p.files[last].f == nil {
			return 0
		}
		n = max(n, (p.bytes()+pieceBytes-1)/pieceBytes)
	}
	return n
}

// readPiece reads one of n pieces of an image, and with the first its header. The system's copy
// goes to the thread's scratch memory, which stays in the cache. Memory then sees each byte read
// once and written once; a read straight into the frame would read the frame too.
func (r *recordReader) readPiece(worker int, p *port, record int, head, frame []byte, i, n int) error {
	const line = 64
	img := r.direct(frame, p.tile)
	length := (len(img) + n*line - 1) / (n * line) * line
	from, to := min(i*length, len(img)), min((i+1)*length, len(img))
	piece := r.scratch.get(worker, to-from)
	var err error
	if i == 0 {
		err = p.read(record, head, piece)
	} else {
		file, offset := p.locate(record) // it is open, or pieces would have given 0
		err = readPair(file.f, nil, piece, offset+int64(p.headerBytes+from))
	}
	uncached.Copy(img[from:to], piece)
	return err
}
