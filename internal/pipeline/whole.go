package pipeline

import "github.com/photonflow/photonflow/frame"

// EachWhole calls do for each stretch of frames that have lost no pixel. It is for work that counts frames once for
// all pixels, and so cannot leave a few rows out.
func EachWhole(frames frame.Stack, do func(frame.Stack) error) error {
	if frames.Lost == nil {
		return do(frames)
	}
	from := 0
	for to := range frames.Len() + 1 {
		if to < frames.Len() && len(frames.Lost[to]) == 0 {
			continue
		}
		if from < to {
			whole, err := frames.Slice(from, to)
			if err == nil {
				err = do(whole)
			}
			if err != nil {
				return err
			}
		}
		from = to + 1
	}
	return nil
}
