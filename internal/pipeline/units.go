package pipeline

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/semel/semel/internal/pipeline/codec"
)

const (
	day         = 24 * time.Hour
	week        = 7 * day
	maxDuration = 50 * 365 * day

	durationHint = "use a number and a unit (ms, s, m, h or d), such as 90s, 1h30m or 7d"
)

var (
	errNotWhole   = errors.New("that is not a whole number")
	errOutOfRange = errors.New("that is out of range")

	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)
	topicName   = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
)

// ParseDuration reads a Go duration that may start with days, such as 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	var days float64
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // Too many digits give +Inf, which is refused below.
		text = "0s" + parts[2]
	}
	rest, err := time.ParseDuration(text)
	total := time.Duration(days*float64(day/time.Millisecond)+0.5)*time.Millisecond + rest
	switch {
	case err != nil:
		return 0, errors.New("that is not a duration")
	case rest < 0:
		return 0, errors.New("a duration cannot be negative")
	case days*24+rest.Hours() > maxDuration.Hours():
		return 0, errors.New("that is more than 50 years")
	case total%time.Millisecond != 0:
		return 0, errors.New("times are whole milliseconds")
	}
	return total, nil
}

// FormatDuration writes a duration as a pipeline file would.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func (v value) duration(fallback time.Duration) time.Duration {
	return parsed(v, fallback, durationHint, ParseDuration)
}

func positiveDuration(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("it must be more than zero")
	}
	return d, err
}

func (v value) positiveDuration(fallback time.Duration) time.Duration {
	return parsed(v, fallback, durationHint, positiveDuration)
}

var calendarUnits = regexp.MustCompile(`^([1-9]\d{0,2})(w|mo)$`)

// period reads a duration above zero, or a number of weeks or months.
func (v value) period(fallback Period) Period {
	return parsed(v, fallback, durationHint+"; or weeks or months, such as 1w or 3mo", func(text string) (Period, error) {
		parts := calendarUnits.FindStringSubmatch(text)
		if parts == nil {
			d, err := positiveDuration(text)
			return Period{Duration: d}, err
		}
		n, _ := strconv.Atoi(parts[1]) // The pattern admits only numbers.
		if parts[2] == "w" {
			return Period{Duration: time.Duration(n) * week, Weeks: true}, nil
		}
		return Period{Duration: time.Duration(n) * 31 * day, Months: n}, nil
	})
}

func (p Period) String() string {
	switch {
	case p.Months > 0:
		return fmt.Sprintf("%dmo", p.Months)
	case p.Weeks:
		return fmt.Sprintf("%dw", p.Duration/week)
	}
	return FormatDuration(p.Duration)
}

// off is what durationOrOff gives for the word.
const off time.Duration = -1

func (v value) durationOrOff(fallback time.Duration, parse func(string) (time.Duration, error)) time.Duration {
	return parsed(v, fallback, durationHint+", or off", func(text string) (time.Duration, error) {
		if strings.EqualFold(text, "off") {
			return off, nil
		}
		return parse(text)
	})
}

func (v value) size(fallback, low, high int64) int64 {
	hint := fmt.Sprintf("use a size from %s to %s, such as 64MiB", humanize.IBytes(uint64(low)), humanize.IBytes(uint64(high)))
	return parsed(v, fallback, hint, func(text string) (int64, error) {
		n, err := humanize.ParseBytes(text)
		if err != nil || strings.Contains(text, ",") {
			return 0, errors.New("that is not a size")
		}
		if n < uint64(low) || n > uint64(high) {
			return 0, errOutOfRange
		}
		return int64(n), nil
	})
}

func (v value) zone() *time.Location {
	return parsed(v, nil, `use an IANA name such as UTC or Asia/Shanghai, or an offset such as "+08:00"`, codec.LoadZone)
}

// field returns a dotted path, in its one canonical spelling.
func (v value) field() string {
	return parsed(v, "", "use a field's name, or a dotted path such as user.id", func(text string) (string, error) {
		path, err := codec.ParsePath(text)
		return path.String(), err
	})
}

// identifier returns a name that Kafka takes as a topic, or as part of one.
func (v value) identifier(longest int) string {
	hint := fmt.Sprintf("use up to %d letters, digits, dots, dashes and underscores", longest)
	return parsed(v, "", hint, func(text string) (string, error) {
		if len(text) > longest || !topicName.MatchString(text) || strings.Trim(text, ".") == "" {
			return "", errors.New("that cannot name a Kafka topic")
		}
		return text, nil
	})
}

func (v value) topic() string { return v.identifier(249) }

// addresses reads a list of host:port. An item may hold several, between commas, so that one
// variable can name them all. With a default port, an item may leave its own out.
func (v value) addresses(defaultPort string) (addresses []string) {
	for _, item := range v.list() {
		text := item.text()
		if text == "" {
			continue
		}
		for address := range strings.SplitSeq(text, ",") {
			if address = strings.TrimSpace(address); address != "" && !strings.Contains(address, ":") {
				address = net.JoinHostPort(address, defaultPort)
			}
			if item.checkAddress(address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// checkAddress does not quote a wrong address, which may be a URL with a password.
func (v value) checkAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(host, "/@ ") {
		v.fail("write host:port, with no scheme, user or path", "is not an address")
		return false
	}
	return true
}

// file returns a path, which the file gives relative to itself.
func (v value) file() string {
	path := v.text()
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(v.doc.file), path)
}
