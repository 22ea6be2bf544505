package config

import (
	"regexp"
	"strconv"

	"github.com/writeproof/writeproof/internal/config/source"
)

// Storage limits what NATS keeps, and says how it keeps it.
type Storage struct {
	// MaxSize is the most bytes that one copy of all streams may hold. Too little, and intents are
	// refused until old tasks expire. Zero takes 16 GiB, or less where the server lacks the room.
	MaxSize int64
	// MaxBacklog is the most intents that may wait for their verdicts. Zero leaves it to MaxSize.
	MaxBacklog int
	// ServerSyncs says that a server which the worker does not embed has "sync_interval: always". Writes then always
	// go in batches, which is slower on any other server. Without it, a worker finds out by trials. No promise rests on it.
	ServerSyncs bool
}

// MinStorage is the least MaxSize: below it the largest intent would never fit.
const MinStorage = 4 << 20

const (
	maxStorage = 1 << 50
	maxBacklog = 1_000_000_000
)

var (
	sizePattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?([MGT]i?B)$`)
	sizeUnits   = map[string]float64{"MB": 1e6, "GB": 1e9, "TB": 1e12, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
)

func (l *loader) readStorage(n source.Node) {
	f, s := n.Fields("max_size", "max_backlog", "server_syncs"), &l.config.Storage
	setOnce(l, f["max_size"], &s.MaxSize, readSize(f["max_size"]))
	setOnce(l, f["max_backlog"], &s.MaxBacklog, f["max_backlog"].Count(0, maxBacklog))
	setOnce(l, f["server_syncs"], &s.ServerSyncs, f["server_syncs"].Bool(false))
}

func readSize(n source.Node) int64 {
	text, ok := n.Text()
	if !ok {
		return 0
	}
	if parts := sizePattern.FindStringSubmatch(text); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity
		if size := number * sizeUnits[parts[2]]; size >= MinStorage && size <= maxStorage {
			return int64(size)
		}
	}
	n.Fail("%s is %.64q. Write a size from 4MiB to 1024TiB, such as 500MiB or 20GB.", n.Key, text)
	return 0
}
