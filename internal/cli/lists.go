package cli

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/internal/setting"
)

// A listFlag takes several files, as in --dark g0 g1 g2. The parser gives it only the first, and
// counts the others among the command's arguments. So its uses are kept until all are parsed.
type listFlag struct {
	*setting.Value
	name setting.Name
	cmd  *cobra.Command
	uses []listUse
}

type listUse struct {
	flag  *listFlag
	files []string
	at    int // how many arguments came before it
	order int // among the uses of all the command's lists
}

func (l *listFlag) Set(text string) error {
	l.uses = append(l.uses, listUse{l, []string{text}, l.cmd.Flags().NArg(), len(listUses(l.cmd))})
	return nil
}

// listUses returns them in the order of the command line.
func listUses(cmd *cobra.Command) (uses []listUse) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(*listFlag); ok {
			uses = append(uses, list.uses...)
		}
	})
	slices.SortFunc(uses, func(a, b listUse) int { return a.order - b.order })
	return uses
}

// splitLists returns the command's own arguments, and the uses of its lists with all their files.
// A command that takes count arguments has those before the first list, and then the last ones.
// With a count of 0 it takes any number, and so has them all.
func splitLists(cmd *cobra.Command, args []string, count int) (own []string, uses []listUse) {
	uses = listUses(cmd)
	if uses == nil || count == 0 {
		return args, uses
	}
	start := uses[0].at
	end := max(len(args)-max(count-start, 0), start)
	own = slices.Concat(args[:start], args[end:])
	for i := range slices.Backward(uses) {
		from := min(uses[i].at, end)
		uses[i].files = slices.Concat(uses[i].files, args[from:end])
		end = from
	}
	return own, uses
}

// setLists gives each list its files.
func setLists(uses []listUse) error {
	for _, use := range uses {
		for _, file := range use.files {
			if err := use.flag.Value.Set(file); err != nil {
				return setting.Usagef(`invalid argument %q for "%v" flag: %v`, file, use.flag.name, err)
			}
		}
	}
	return nil
}
