package detector

import "github.com/photonflow/photonflow/frame"

// The detectors whose frames can be read, as their masters spell them.
const (
	Moench   = "Moench"
	Jungfrau = "Jungfrau"
)

// JUNGFRAU's gain settings, as slsDetectorPackage spells them.
const (
	NormalGain = "gain0"
	HighGain   = "highgain0"
)

// Metadata describes a run. What its files do not say is zero.
type Metadata struct {
	Path   string `json:"path"`
	Format string `json:"format"` // "raw" for slsReceiver's binary files, "hdf5", "dat" or "npy"
	// Dataset is the path of the frames in an HDF5 file that is not slsReceiver's.
	Dataset  string `json:"dataset,omitempty"`
	Detector string `json:"detector,omitempty"`
	// GainSetting is NormalGain or HighGain, as the first frames' headers have it.
	GainSetting string `json:"gain_setting,omitempty"`
	// Frames is the number of positions in the run, from the sizes of its files. It includes incomplete frames.
	Frames int `json:"frames"`
	// Rows, Cols and DType are those of the frames as delivered: assembled, and cropped to the ROIs.
	Rows      int         `json:"rows"`
	Cols      int         `json:"cols"`
	DType     frame.DType `json:"dtype,omitempty"`
	DataFiles int         `json:"data_files"`
	DataBytes int64       `json:"data_bytes"`
	// Files are the paths of the data files, sorted.
	Files []string `json:"-"`

	Master        string `json:"master,omitempty"`         // its path
	MasterVersion string `json:"master_version,omitempty"` // not the version of slsDetectorPackage
	Timestamp     string `json:"timestamp,omitempty"`      // as written, in the receiver's time zone
	TimingMode    string `json:"timing_mode,omitempty"`
	// Exposure and Period are in seconds.
	Exposure      float64 `json:"exposure_seconds,omitempty"`
	Period        float64 `json:"period_seconds,omitempty"`
	FramesPlanned int     `json:"frames_planned,omitempty"`
	FramesPerFile int     `json:"frames_per_file,omitempty"`
	DiscardPolicy string  `json:"discard_policy,omitempty"`
	DynamicRange  int     `json:"dynamic_range,omitempty"` // bits in a pixel

	// The detector is a grid of ports, each of PortRows by PortCols pixels.
	PortsDown     int   `json:"ports_down,omitempty"`
	PortsAcross   int   `json:"ports_across,omitempty"`
	PortRows      int   `json:"port_rows,omitempty"`
	PortCols      int   `json:"port_cols,omitempty"`
	DisabledPorts []int `json:"disabled_ports,omitempty"`
	ROIs          []ROI `json:"rois,omitempty"`      // none if the whole detector was written
	RowsRead      int   `json:"rows_read,omitempty"` // the central rows of each module that were read out
	ADCOrder      bool  `json:"adc_order,omitempty"` // an old MOENCH03, whose pixels Read puts in order

	// Scan is the receiver's scan of a DAC, if one was on. ExtraHeader has what was set with rx_jsonpara.
	Scan        *Scan             `json:"scan,omitempty"`
	ExtraHeader map[string]string `json:"extra_header,omitempty"`

	// Unreadable is the error that Open gives for this run, if any. Only Describe sets it.
	Unreadable string `json:"unreadable,omitempty"`
	// Warnings are those that opening the run gives, such as for a file that was cut short.
	Warnings []frame.Warning `json:"warnings,omitempty"`
}

func (m *Metadata) addFile(path string, size int64) {
	m.Files = append(m.Files, path)
	m.DataFiles++
	m.DataBytes += size
}

// Scan is the steps through which a DAC went during a run, one a frame.
type Scan struct {
	DAC           string  `json:"dac"` // its name, or from master version 8.0 on its index
	Start         int     `json:"start"`
	Stop          int     `json:"stop"`
	Step          int     `json:"step"`
	SettleSeconds float64 `json:"settle_seconds"`
}

// ROI is a region of the whole detector, in pixels. Unlike a master's, its limits are half-open.
type ROI struct {
	XMin int `json:"xmin"`
	XMax int `json:"xmax"`
	YMin int `json:"ymin"`
	YMax int `json:"ymax"`
}

// Describe returns the metadata of a run, also of one that Open refuses for its detector or for missing data.
// It fails only if it cannot make sense of the file at all.
func Describe(path string, opt Options) (Metadata, error) {
	r, err := load(path, opt)
	if r.meta.Format == "" {
		return Metadata{}, err
	}
	if err != nil {
		r.meta.Unreadable = err.Error()
	}
	return r.meta, r.Close()
}
