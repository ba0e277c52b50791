package scan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
)

// Plan claims dir, and gives each run its folder in it. The runs stay in their order.
func Plan(spec *Spec, runs []string, dir string) ([]Entry, error) {
	entries := make([]Entry, len(runs))
	named := map[string]bool{}
	for i, run := range runs {
		e := &entries[i]
		e.Run = run
		e.describe(spec.Reading)
		if named[e.place()] {
			return nil, setting.Usagef("%s is among the runs twice, and would count twice", run)
		}
		named[e.place()] = true
	}
	if spec.Carry {
		return nil, setting.Usagef("%v needs the runs one after another, so it is for scan alone", setting.Name("carry_pedestal"))
	}
	if err := spec.check(runs...); err != nil {
		return nil, err
	}
	table, err := prepare(spec, entries, dir)
	if err != nil {
		return nil, err
	}
	table.Abort()
	return entries, nil
}

// prepare claims dir, and gives each run its folder in it. It returns the table, whose lock keeps a second scan out.
func prepare(spec *Spec, entries []Entry, dir string) (_ *output.File, err error) {
	inputs := slices.Collect(maps.Values(spec.Reads()))
	for _, e := range entries {
		inputs = append(append(inputs, e.Run, e.meta.Master), e.meta.Files...)
	}
	if err := output.CheckNames(spec.wholeFiles(dir), inputs); err != nil {
		return nil, err
	}
	if err := claim(dir, spec.wholeFiles(dir), nil, spec.Force); err != nil {
		return nil, err
	}
	table, err := output.Create(filepath.Join(dir, tableFile), true)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			table.Abort()
		}
	}()
	if err := assignFolders(entries, dir); err != nil {
		return nil, err
	}
	if err := checkPedestals(spec, entries); err != nil {
		return nil, err
	}
	return table, removeAll(spec.wholeFiles(dir))
}

// checkPedestals refuses to write over the pedestal that the scan starts from. The runner checks its own outputs.
func checkPedestals(spec *Spec, entries []Entry) error {
	if !spec.Carry {
		return nil
	}
	for _, e := range entries {
		reached := filepath.Join(e.Folder, pedestalFile)
		if err := output.CheckNames([]string{reached}, []string{spec.Pedestal}); err != nil {
			return err
		}
	}
	return nil
}

const tableFile = "table.csv"

// wholeFiles returns the files that are made of all the runs.
func (s *Spec) wholeFiles(dir string) []string {
	files := []string{filepath.Join(dir, tableFile)}
	for _, kind := range s.summed() {
		files = append(files, kind.Files(filepath.Join(dir, kind.ScanFile))...)
	}
	return files
}

// removeAll keeps a scan that fails from leaving the sums of an earlier one.
func removeAll(files []string) error {
	for _, file := range files {
		if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) && err != nil {
			return output.CannotWrite(file, err)
		}
	}
	return nil
}

// stem returns the name of a run's file without its extension.
func stem(run string) string {
	name := filepath.Base(input.Canonical(input.FileOf(run)))
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// ownFolder returns the name of a new folder for a run. Its hash tells apart runs of one name in different folders.
func ownFolder(run string) string {
	hash := sha256.Sum256([]byte(input.Canonical(run)))
	return fmt.Sprintf("%s-%x", stem(run), hash[:4])
}

// assignFolders gives each run its own folder. If that is not there, as after the data was moved, the run takes the
// one that was made for it under its old path.
func assignFolders(entries []Entry, dir string) error {
	present, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	free := map[string]bool{}
	for _, folder := range present {
		free[folder.Name()] = folder.IsDir()
	}
	var homeless []*Entry
	for i := range entries {
		e := &entries[i]
		own := ownFolder(e.Run)
		e.Folder = filepath.Join(dir, own)
		if !free[own] && e.err == nil {
			homeless = append(homeless, e)
		}
		delete(free, own)
	}
	byStem := map[string]map[string]record{}
	for name, isFolder := range free {
		dash := strings.LastIndexByte(name, '-')
		if !isFolder || dash < 0 || len(homeless) == 0 {
			continue
		}
		if byStem[name[:dash]] == nil {
			byStem[name[:dash]] = map[string]record{}
		}
		byStem[name[:dash]][name] = readRecord(filepath.Join(dir, name))
	}
	for _, e := range homeless {
		candidates := byStem[stem(e.Run)]
		if name, found := onlyFolderFor(e.stamp, candidates); found {
			e.Folder = filepath.Join(dir, name)
			delete(candidates, name)
		}
	}
	return nil
}

// onlyFolderFor finds none if several fit, since it could then take another run's.
func onlyFolderFor(data stamp, candidates map[string]record) (name string, found bool) {
	for candidate, r := range candidates {
		if !r.isFor(data) {
			continue
		}
		if found {
			return "", false
		}
		name, found = candidate, true
	}
	return name, found
}
