package uncached

// copyLines is copy, for a dst of whole cache lines.
//
//go:noescape
func copyLines(dst, src []byte)
