package join

import "os"

// process is one that has given an answer. Its pid is zero if none was found.
type process struct {
	pid int
	// listens is set if it holds the socket that was scraped. Otherwise only its layout identifies it.
	listens bool
	// link is the path in /proc of that socket, or else of its program, and target is what the link says.
	link, target string
}

// isCurrent reports whether it is still as it was found.
func (p process) isCurrent() bool {
	target, err := os.Readlink(p.link)
	return err == nil && target == p.target
}
