package cluster

import "github.com/photonflow/photonflow/device"

func newCUDA(c *config, dev *device.Device, s streams, t timers) (engine, error) {
	return nil, errClosed
}
