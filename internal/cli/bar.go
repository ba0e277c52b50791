package cli

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// A bar shows the progress of one step after another, if its output is a terminal and the step's total is known.
type bar struct {
	out io.Writer

	mu     sync.Mutex
	step   string
	screen *mpb.Progress // nil while nothing is drawn
	drawn  *mpb.Bar
}

// show is a report.Observer's OnProgress.
func (b *bar) show(step string, done, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if step != b.step {
		b.remove()
		b.step = step
		if total > 0 && isTerminal(b.out) {
			b.draw(total)
		}
	}
	if b.drawn != nil {
		b.drawn.SetCurrent(int64(done))
	}
}

// isTerminal is also true of other character devices, on which mpb draws nothing.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (b *bar) draw(total int) {
	b.screen = mpb.New(mpb.WithOutput(b.out), mpb.WithWidth(40))
	b.drawn = b.screen.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(b.step+" "), decor.CountersNoUnit("%d/%d")),
		mpb.AppendDecorators(decor.AverageSpeed(0, "%.0f frames/s, "), decor.AverageETA(decor.ET_STYLE_GO), decor.Name(" left")))
}

func (b *bar) remove() {
	if b.screen != nil {
		b.drawn.Abort(true)
		b.screen.Wait()
		b.screen, b.drawn = nil, nil
	}
}

// printAbove prints a line that the bar does not draw over.
func (b *bar) printAbove(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.screen != nil {
		if _, err := fmt.Fprintln(b.screen, line); err == nil {
			return
		}
	}
	fmt.Fprintln(b.out, line)
}
