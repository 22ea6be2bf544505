package consumer

import (
	"testing"
	"time"
)

func TestPullsOutlastAStallForAWhileAfterOne(t *testing.T) {
	now := time.Now()
	p := &puller{Target: &Target{Consumer: &Consumer{}}}
	for _, c := range []struct {
		stalledAt time.Time
		want      time.Duration
	}{{time.Time{}, pullLife}, {now.Add(-time.Second), patientPullLife}, {now.Add(-patientFor), pullLife}} {
		p.stalledAt = c.stalledAt
		if n, life := p.pullLimits(20, true, now); n != 20 || life != c.want {
			t.Errorf("after a stall at %s, a pull of %d stays open for %s", c.stalledAt, n, life)
		}
	}
}
