package hbase

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/backend/hbaseclient"
)

// Layout says how a row holds a dedup episode. Each layout reads what the other wrote.
type Layout string

const (
	// Columns writes first_seen_ts, last_seen_ts and seen_count, which other tools can read.
	Columns Layout = "columns"
	// Compact writes one cell, which is about twice as fast.
	Compact Layout = "compact"
)

// Compression is the codec of a new table's files.
type Compression string

// The servers must have the codec. Every HBase has Gzip and NoCompression.
const (
	Snappy        Compression = "snappy"
	LZ4           Compression = "lz4"
	Zstd          Compression = "zstd"
	Gzip          Compression = "gz"
	NoCompression Compression = "none"
)

// Kerberos says who logs in to a secured HBase: a Principal with its Keytab or Password, or a
// TicketCache. The other fields are optional. Krb5Conf defaults to $KRB5_CONFIG, and then to
// /etc/krb5.conf. Service is the servers' principal, and defaults to "hbase/_HOST". Protection is
// "authentication", "integrity" or "privacy", and defaults to the strongest that a server offers.
type Kerberos = hbaseclient.Kerberos

const (
	defaultRegions = 8
	// There are this many row prefixes to split a new table at.
	maxRegions = 256
)

// Config names the cluster and the table. ZooKeeper and Pipeline are required.
type Config struct {
	// ZooKeeper lists the quorum, as host or host:port.
	ZooKeeper []string
	// ZNode defaults to "/hbase".
	ZNode string
	// Table is "name" or "namespace:name", and belongs to one pipeline. It defaults to
	// "semel_<pipeline>".
	Table string
	// Regions is how many a new table starts with, from 1 to 256. The default is 8.
	Regions int
	// Layout defaults to Columns.
	Layout   Layout
	Pipeline string
	// Retention is the TTL of a new table, and the least TTL of one that exists. Zero keeps all.
	Retention time.Duration
	// Logger defaults to silence.
	Logger *zap.Logger
	// Compression is for a new table. The default is Snappy.
	Compression Compression
	// Kerberos is off when nil.
	Kerberos *Kerberos
}

func (c Config) withDefaults() Config {
	c.Table = cmp.Or(c.Table, "semel_"+c.Pipeline)
	c.Regions = cmp.Or(c.Regions, defaultRegions)
	c.Layout = cmp.Or(c.Layout, Columns)
	c.Compression = cmp.Or(c.Compression, Snappy)
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
	return c
}

var tableName = regexp.MustCompile(`^(\w+:)?\w[\w.-]*$`)

// Validate reports all that is wrong with the settings, and with the files that they name. Open does
// so too.
func (c Config) Validate() error {
	c = c.withDefaults()
	var problems []error
	if len(c.ZooKeeper) == 0 {
		problems = append(problems, errors.New("no ZooKeeper address is named"))
	}
	if !tableName.MatchString(c.Table) {
		problems = append(problems, fmt.Errorf("%q is not a table name; use letters, digits, '_', '-' and '.', after an optional \"namespace:\"", c.Table))
	}
	if c.Regions < 1 || c.Regions > maxRegions {
		problems = append(problems, fmt.Errorf("a table cannot start with %d regions; choose 1 to %d", c.Regions, maxRegions))
	}
	if c.Layout != Columns && c.Layout != Compact {
		problems = append(problems, fmt.Errorf("there is no layout %q; choose %s or %s", c.Layout, Columns, Compact))
	}
	if !slices.Contains([]Compression{Snappy, LZ4, Zstd, Gzip, NoCompression}, c.Compression) {
		problems = append(problems, fmt.Errorf("there is no compression %q; choose snappy, lz4, zstd, gz or none", c.Compression))
	}
	if c.Kerberos != nil {
		problems = append(problems, c.Kerberos.Validate())
	}
	return errors.Join(problems...)
}
