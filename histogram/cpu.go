package histogram

func newCPU(c *config, counts []byte) (engine, error) {
	return &reference{config: c, counts: counts}, nil
}
