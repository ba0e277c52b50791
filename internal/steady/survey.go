package steady

// Of a run's first frames every fourth is surveyed, so that a short run is judged too. After them the step is a prime,
// which no usual period of a disturbance divides.
const (
	earlyFrames, earlyStep = 32, 4
	surveyStep             = 163
)

// A Series is the frames First, First+Step, and so on, of a batch.
type Series struct{ First, Step, Count int }

// Surveyed returns which of n frames are surveyed, if so many came before them.
func Surveyed(before, n int) [2]Series {
	series := func(start, end, step int) Series {
		first := start
		if before > start {
			first += (before - start + step - 1) / step * step
		}
		return Series{First: first - before, Step: step, Count: max(end-first+step-1, 0) / step}
	}
	return [2]Series{series(0, min(earlyFrames, before+n), earlyStep), series(earlyFrames, before+n, surveyStep)}
}

// MostSurveyed returns how many of n frames in a row can be surveyed.
func MostSurveyed(n int) int { return min(n, earlyFrames/earlyStep+1+n/surveyStep) }

// A Survey is what the dark pixels of one frame show, by readout block, by row and by column.
type Survey struct {
	Frame int // how many came before it
	grid  *grid
	// words are laid out as in kernels/steady.cu: the samples of each block, the rows, the columns, and deep.
	words []int32
}

func (g *grid) surveyWords() int { return samplePitch*g.blocks() + 2*g.rows + 2*g.down*g.cols + 1 }

// samples returns the values of block b's samples. The last place has their median.
func (s Survey) samples(b int) []int32 { return s.words[b*samplePitch:][:samplePitch] }

// lines have the sum and the count of each line's dark pixels, side by side. A value is less its block's rough offset.
type lines []int32

func (l lines) add(line int, sum, count int32) {
	l[2*line] += sum
	l[2*line+1] += count
}

func (s Survey) rowLines() lines { return s.words[samplePitch*s.grid.blocks():][:2*s.grid.rows] }

// columnLines has the columns of the first row of blocks, then those of the second, and so on.
func (s Survey) columnLines() lines {
	return s.words[samplePitch*s.grid.blocks()+2*s.grid.rows : len(s.words)-1]
}

// deep counts the pixels that are over two gates under their block's rough offset.
func (s Survey) deep() *int32 { return &s.words[len(s.words)-1] }

// A Surveyor has what the surveys of one kind of frames share. It does not change.
type Surveyor struct {
	cfg  Config
	grid *grid
}

// NewSurveyor ignores the config's cures.
func NewSurveyor(cfg Config) *Surveyor {
	readout, _ := ReadoutBlock(cfg.Rows, cfg.Cols, cfg.GainBits)
	return &Surveyor{cfg: cfg, grid: newGrid(&cfg, readout)}
}

// A Sheet is the room for one survey on the host, and for the work on it.
type Sheet struct {
	Survey
	meter   meter
	tallies []tally
}

// NewSheet returns an empty one.
func (s *Surveyor) NewSheet() *Sheet {
	return &Sheet{
		Survey: Survey{grid: s.grid, words: make([]int32, s.grid.surveyWords())},
		meter:  newMeter(&s.cfg, s.grid), tallies: make([]tally, s.grid.blocks()),
	}
}

// Fill surveys a frame.
func (s *Sheet) Fill(frame []uint16, levels Levels, gates []uint16) {
	s.meter.measure(frame, levels, gates, s.tallies, s.Survey)
}
