package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

const hbaseVersion = "2.6.4-hadoop3"

// HBaseOptions configure HBase.
type HBaseOptions struct {
	// Settings add to hbase-site.xml, or replace its properties.
	Settings map[string]string
	// RegionServers defaults to one. Moving a region takes two.
	RegionServers int
	// FullSpeed runs the JVM as in production, for benchmarks. It starts more slowly.
	FullSpeed bool
	// KDC, if set, makes HBase demand Kerberos. Its servers are hbase/localhost, which it adds there.
	KDC *KDC
}

// HBase is ZooKeeper, a master and its region servers in one process, on the local file system.
type HBase struct{ *Server }

const hbaseLogging = `log4j.rootLogger=WARN,console
log4j.logger.org.apache.hadoop.hbase.master.HMaster=INFO
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1} %m%n
`

// StartHBase starts HBase with no tables.
func StartHBase(options HBaseOptions) (*HBase, error) {
	jars, err := classPath("hbase-"+hbaseVersion, "org.apache.hbase:hbase-server:"+hbaseVersion)
	if err != nil {
		return nil, err
	}
	server, err := newServer("hbase")
	if err != nil {
		return nil, err
	}
	h := &HBase{server}
	if options.KDC != nil {
		if options.Settings, err = h.secure(options); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(h.write("hbase-site.xml", h.site(options)), h.write("log4j.properties", hbaseLogging)); err != nil {
		return nil, err
	}
	args := slices.Clone(quickStart)
	if options.FullSpeed {
		args = []string{"-Xmx6g", "-XX:+UseG1GC"}
	}
	if options.KDC != nil {
		args = append(args, "-Djava.security.krb5.conf="+options.KDC.Krb5Conf)
	}
	for _, internal := range []string{"java.lang", "java.lang.reflect", "java.nio", "java.util", "java.util.concurrent", "jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch"} {
		args = append(args, "--add-opens=java.base/"+internal+"=ALL-UNNAMED")
	}
	args = append(args, "-cp", jars+":.", "-Dlog4j.configuration=file:log4j.properties", "org.apache.hadoop.hbase.master.HMaster", "start")
	h.command = func() (*exec.Cmd, error) {
		// A new master would wait for the ZooKeeper sessions of a killed one to expire.
		return exec.Command("java", args...), os.RemoveAll(h.path("zookeeper"))
	}
	h.ready = func(context.Context) error {
		if !strings.Contains(h.Log(), "Master has completed initialization") {
			return errors.New("the master is starting")
		}
		return nil
	}
	return h, h.Start()
}

// secure returns the settings of a Kerberized HBase. ZooKeeper stays open, as its znodes are to readers.
func (h *HBase) secure(options HBaseOptions) (map[string]string, error) {
	keytab, err := options.KDC.AddKeytab("hbase/localhost")
	if err != nil {
		return nil, err
	}
	settings := map[string]string{"hbase.security.authentication": "kerberos"}
	for _, role := range []string{"master", "regionserver"} {
		settings["hbase."+role+".kerberos.principal"] = "hbase/localhost@" + Realm
		settings["hbase."+role+".keytab.file"] = keytab
	}
	maps.Copy(settings, options.Settings)
	return settings, h.write("core-site.xml", siteFile(map[string]string{"hadoop.security.authentication": "kerberos"}))
}

func (h *HBase) site(options HBaseOptions) string {
	regionServers := strconv.Itoa(max(1, options.RegionServers))
	settings := map[string]string{
		"hbase.rootdir":                       "file://" + h.path("data"),
		"hbase.tmp.dir":                       h.path("tmp"),
		"hbase.zookeeper.property.dataDir":    h.path("zookeeper"),
		"hbase.zookeeper.property.clientPort": portOf(h.Addr),
		"hbase.zookeeper.quorum":              "127.0.0.1",
		"hbase.regionservers":                 regionServers,

		"hbase.master.hostname":              "localhost",
		"hbase.master.ipc.address":           "127.0.0.1",
		"hbase.master.port":                  "0",
		"hbase.master.info.port":             "-1",
		"hbase.unsafe.regionserver.hostname": "localhost",
		"hbase.regionserver.ipc.address":     "127.0.0.1",
		"hbase.regionserver.port":            "0",
		"hbase.regionserver.info.port":       "-1",

		// With these, the WAL on a local disk keeps acknowledged puts through SIGKILL.
		"fs.file.impl":                           "org.apache.hadoop.fs.RawLocalFileSystem",
		"hbase.wal.provider":                     "filesystem",
		"hbase.unsafe.stream.capability.enforce": "false",

		// A frozen process must not find, on waking, that it has expired its own sessions.
		"zookeeper.session.timeout.localHBaseCluster": "600000",
		"hbase.zookeeper.property.maxSessionTimeout":  "600000",

		"hbase.master.wait.on.regionservers.mintostart": regionServers,
		"hbase.master.wait.on.regionservers.interval":   "50",
		"hbase.master.wait.on.regionservers.timeout":    "200",
		"hbase.procedure.remote.dispatcher.delay.msec":  "10",
		"hbase.assignment.dispatch.wait.msec":           "10",
	}
	maps.Copy(settings, options.Settings)
	return siteFile(settings)
}

func siteFile(settings map[string]string) string {
	var site strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&site, "<property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	return "<configuration>\n" + site.String() + "</configuration>\n"
}
