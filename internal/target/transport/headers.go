package transport

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxRetryAfter = 24 * time.Hour
	maxAge        = 365 * 24 * time.Hour
)

// RetryAfter reads the Retry-After header, in seconds or as a date. Without one it gives zero.
func RetryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	if wait, ok := ParseWait(text); ok {
		return wait
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(at.Sub(now), 0), maxRetryAfter)
}

// ParseWait reads a wait in seconds, and limits it to a day.
func ParseWait(text string) (time.Duration, bool) { return seconds(text, maxRetryAfter) }

// Age reads the Age header that a cache adds. Of several values the largest counts. One that is not
// a number still shows that there is a cache, and counts as very old.
func Age(h http.Header) (age time.Duration, cached bool) {
	for _, line := range h.Values("Age") {
		for text := range strings.SplitSeq(line, ",") {
			value, ok := seconds(text, maxAge)
			if !ok {
				value = maxAge
			}
			age, cached = max(age, value), true
		}
	}
	return age, cached
}

// cacheHits has, for each header in which caches report, the form of an entry that says "served from
// the store". An entry such as RefreshHit or REVALIDATED does not: that cache has asked the origin.
var cacheHits = func() map[string]*regexp.Regexp {
	word := regexp.MustCompile(`(?i)^\s*((tcp_)?(mem_|remote_|ims_|negative_|offline_|stale_)?hit|tcp_refresh_fail\w*|stale|updating)($|[^a-z])`)
	return map[string]*regexp.Regexp{
		"Cache-Status": regexp.MustCompile(`(?i)(^|;)\s*hit(=\?1)?\s*(;|$)`), // RFC 9211
		"X-Cache":      word, "Cf-Cache-Status": word, "X-Cache-Status": word, "X-Proxy-Cache": word,
	}
}()

// HidesAge reports whether a response says that it came from a cache, and not how old it is.
func HidesAge(h http.Header) bool {
	if _, stated := Age(h); stated {
		return false
	}
	for name, hit := range cacheHits {
		for _, line := range h.Values(name) {
			if slices.ContainsFunc(strings.Split(line, ","), hit.MatchString) {
				return true
			}
		}
	}
	return false
}

func seconds(text string, limit time.Duration) (time.Duration, bool) {
	count, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if count > 0 {
		return time.Duration(min(count, limit.Seconds()) * float64(time.Second)), true
	}
	return 0, err == nil
}
