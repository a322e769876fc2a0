package stack

import (
	"context"
	"database/sql"
	"os/exec"
	"os/user"

	_ "github.com/go-sql-driver/mysql" // registers the driver
)

// MySQL is a MariaDB server with an empty database, whose root has no password.
type MySQL struct {
	*Server
	DSN string
}

// StartMySQL starts MariaDB.
func StartMySQL() (*MySQL, error) {
	server, err := newServer("mysql")
	if err != nil {
		return nil, err
	}
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	common := []string{"--no-defaults", "--datadir=" + server.path("data"), "--innodb-log-file-size=16M"}
	if err := runTool(server.Dir, "mariadb-install-db", append(common, "--skip-test-db", "--auth-root-authentication-method=normal")...); err != nil {
		return nil, err
	}
	server.command = func() (*exec.Cmd, error) {
		return exec.Command("mariadbd", append(common, "--user="+me.Username, "--socket=socket", "--bind-address=127.0.0.1", "--port="+portOf(server.Addr))...), nil
	}
	dsn := "root@tcp(" + server.Addr + ")/"
	server.ready = func(ctx context.Context) error {
		db, err := sql.Open("mysql", dsn)
		if err != nil {
			return err
		}
		defer db.Close()
		_, err = db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS semel")
		return err
	}
	return &MySQL{Server: server, DSN: dsn + "semel"}, server.Start()
}
