package cluster

func newCPU(c *config) (engine, error) { return newReference(c), nil }
