package parca

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/grpc"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	maxWaiting    = 256
	maxRemembered = 16384
	// diskTimeout bounds each use of a file, which may be on a tenant's mount.
	diskTimeout = 5 * time.Second
	// uploadTimeout is Parca's default limit.
	uploadTimeout = 15 * time.Minute
	// staleAfter is how long Parca refuses a file whose upload was begun and not finished.
	staleAfter = uploadTimeout + 2*time.Minute
)

// Outcome is how an attempt to upload a file ended.
type Outcome string

// The outcomes.
const (
	Uploaded  Outcome = "uploaded"
	NotWanted Outcome = "not_wanted"
	NotFound  Outcome = "not_found"
	NoSymbols Outcome = "no_symbols"
	TooLarge  Outcome = "too_large"
	Failed    Outcome = "failed"
	QueueFull Outcome = "queue_full"
)

// rest is how long a file is then left alone. Even one that Parca did not want
// is offered again: the reason may have been another node's upload, which failed.
func (o Outcome) rest() time.Duration {
	switch o {
	case NotFound:
		return time.Minute
	case Failed:
		return staleAfter + time.Minute
	case NotWanted:
		return time.Hour
	}
	return 24 * time.Hour
}

// UploadOptions configure an Uploader.
type UploadOptions struct {
	// Proc is the /proc in which the profiles' pids mean something.
	Proc        string
	MaxFileSize int64
	Report      func(path string, outcome Outcome, err error)
}

// Uploader sends the files that profiles were taken from, one at a time.
type Uploader struct {
	UploadOptions
	connection grpc.ClientConnInterface
	waiting    chan *profiledFile
	// due holds when each file may next be tried.
	due   *lru.Cache[xxh3.Uint128, time.Time]
	guard guard.Guard

	stop    context.CancelFunc
	running sync.WaitGroup
}

// StartUploader returns an Uploader, which must be stopped.
func StartUploader(connection grpc.ClientConnInterface, options UploadOptions) *Uploader {
	u := &Uploader{UploadOptions: options, connection: connection, waiting: make(chan *profiledFile, maxWaiting)}
	u.due, _ = lru.New[xxh3.Uint128, time.Time](maxRemembered) // Only a size below 1 fails.
	ctx, stop := context.WithCancel(context.Background())
	u.stop = stop
	u.running.Go(func() {
		for ctx.Err() == nil {
			select {
			case f := <-u.waiting:
				outcome, err := u.try(ctx, f)
				u.due.Add(keyOf(f.ids), time.Now().Add(outcome.rest()))
				if ctx.Err() == nil {
					u.Report(f.path, outcome, err)
				}
			case <-ctx.Done():
			}
		}
	})
	return u
}

// Stop abandons any upload.
func (u *Uploader) Stop() {
	u.stop()
	u.running.Wait()
}

// keyOf covers all the ids, so that a file with another's build id does not hold that one up.
func keyOf(ids objfile.BuildIDs) xxh3.Uint128 {
	return xxh3.HashString128(ids.GNU + " " + ids.HeadTailLength + " " + ids.Go)
}

// Observe queues the files of a valid message that are due. It does not block.
func (u *Uploader) Observe(pd pprofile.Profiles) {
	now := time.Now()
	isDue := func(ids objfile.BuildIDs) bool {
		at, _ := u.due.Get(keyOf(ids))
		return at.Before(now)
	}
	for _, f := range profiledFiles(pd, isDue) {
		if !isDue(f.ids) { // A file can have several mappings.
			continue
		}
		u.due.Add(keyOf(f.ids), now.Add(Uploaded.rest()))
		select {
		case u.waiting <- f:
		default:
			u.due.Remove(keyOf(f.ids))
			u.Report(f.path, QueueFull, nil)
		}
	}
}

func (u *Uploader) try(ctx context.Context, f *profiledFile) (Outcome, error) {
	resource := guard.Resource{Group: uint64(f.pids[0]), Item: keyOf(f.ids).Lo}
	file, err := guard.Call(&u.guard, resource, diskTimeout, func() (*objfile.File, error) {
		return objfile.OpenProfiled(u.Proc, f.pids, f.path, f.ids)
	}, func(late *objfile.File) { _ = late.Close() })
	if errors.Is(err, objfile.ErrNotFound) {
		return NotFound, err
	} else if err != nil {
		return Failed, err
	}
	defer func() {
		// Under a name of its own, since the guard refuses a resource on which a read is stuck.
		closing := guard.Resource{Group: ^resource.Group, Item: resource.Item}
		_, _ = guard.Call(&u.guard, closing, diskTimeout, func() (any, error) { return nil, file.Close() }, nil)
	}()
	switch {
	case file.Size > uint64(u.MaxFileSize):
		return TooLarge, nil
	case !file.HasDWARF() && file.Section(".symtab", ".gopclntab") == nil:
		// Parca keeps the first file that it gets, so this one would shut out the one with the symbols.
		return NoSymbols, nil
	}

	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	t := transfer{connection: u.connection, hash: f.ids.HeadTailLength, size: int64(file.Size)}
	t.buildID, t.buildIDType = f.buildID()
	t.content = io.NewSectionReader(guardedFile{file, &u.guard, resource}, 0, t.size)
	switch sent, err := t.run(ctx); {
	case err != nil:
		return Failed, err
	case !sent:
		return NotWanted, nil
	}
	return Uploaded, nil
}

// guardedFile hands out no byte that was read after the file changed, and does not wait long for one.
type guardedFile struct {
	file     *objfile.File
	guard    *guard.Guard
	resource guard.Resource
}

func (g guardedFile) ReadAt(into []byte, offset int64) (int, error) {
	size := len(into)
	data, err := guard.Call(g.guard, g.resource, diskTimeout, func() ([]byte, error) {
		data, err := g.file.Bytes(uint64(offset), uint64(size), uint64(size))
		return data, errors.Join(err, g.file.Verify())
	}, nil)
	if err != nil {
		return 0, err
	}
	return copy(into, data), nil
}
