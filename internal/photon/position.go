package photon

// core is the central 3×3 of a cluster, as [row][column].
type core [3][3]float32

// rawOffsets returns where the charge puts a photon, before a table evens that out. The offsets count from the low
// edge of the centre pixel, in 1/PixelSteps pixel.
//
// Each product here is wrapped in a conversion, which keeps the compiler from fusing it with an addition.
func rawOffsets(v *core) (x, y int32) {
	left, right := sideShares(v[0][0], v[0][1], v[0][2], v[1][0], v[1][1], v[1][2], v[2][0], v[2][1], v[2][2])
	up, down := sideShares(v[0][0], v[1][0], v[2][0], v[0][1], v[1][1], v[2][1], v[0][2], v[1][2], v[2][2])
	return rawOffset(left, right, up+down), rawOffset(up, down, left+right)
}

// sideShares compares the first and the last value of the lines a, b and c with the middle one. A line weighs as much
// as its charge, so one that has only noise adds little.
func sideShares(a0, a1, a2, b0, b1, b2, c0, c1, c2 float32) (low, high float32) {
	wa, wb, wc := max(a0+a1+a2, 0), max(b0+b1+b2, 0), max(c0+c1+c2, 0)
	p0 := float32(wa*a0) + float32(wb*b0) + float32(wc*c0)
	p1 := float32(wa*a1) + float32(wb*b1) + float32(wc*c1)
	p2 := float32(wa*a2) + float32(wb*b2) + float32(wc*c2)
	if !(p1 > 0) {
		return 0, 0
	}
	return limitShare(p0 / p1), limitShare(p2 / p1)
}

func limitShare(ratio float32) float32 {
	const least, most = -0.25, 2
	if !(ratio > least) { // NaN too
		return least
	}
	return min(ratio, most)
}

// rawOffset is the offset along one axis. Other is the sum of the other axis's shares, which tells the cloud's width.
func rawOffset(low, high, other float32) int32 {
	near, far := max(low, high), min(low, high)
	gap := near - far
	pull := gap + float32(far*min(4*gap, 1))
	width := min(max(other+float32(2*far), 0), 0.125)
	k := max(1-near, 0)
	inner := (k * k) * (k * k)
	steps := int32(pull / ((1 + near) * (1 + float32(16*width*inner))) * PixelSteps)
	if high > low {
		return middle + steps
	}
	return middle - 1 - steps
}
