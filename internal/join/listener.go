package join

import "os"

// listener is a process with a listening socket. Its pid is zero if none was found.
type listener struct {
	pid int
	// descriptor is the path of the socket's link in /proc, and socket what that link says.
	descriptor, socket string
}

// isOpen also shows that the pid has not gone to another process.
func (l listener) isOpen() bool {
	socket, err := os.Readlink(l.descriptor)
	return err == nil && socket == l.socket
}
