package table

import "testing"

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{
		"=A1", "+A1", "-A1", "@SUM(A1)", " =A1", "＝A1", "007", "+5", "1e5", "1234567890123456", "1,5", "2024-01-02", "1/2", "10:30",
		".5", "50%", "$5", "(5)", "10:30 PM", "Mar-1", "SEPT2", "1 Jan", "3-dec-24", "June 5, 2024", "true", "#N/A",
	} {
		if got := Text(text); got != "'"+text {
			t.Errorf("%q gives %q, which a spreadsheet may run or rewrite", text, got)
		}
	}
	for _, text := range []string{
		"", "0", "42", "-8.05", "2.5e-07", "Cu", "a=b", "5 keV", "run_1", "../run_1.npy", "./1", "May", "marker 3", "3 decades", "µm",
	} {
		if got := Text(text); got != text {
			t.Errorf("%q gives %q, and needs no change", text, got)
		}
	}
	for text, want := range map[string]string{"a\r\nb": "a  b", "\t=A1": "' =A1", "a\xffb": "a\ufffdb"} {
		if got := Text(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
