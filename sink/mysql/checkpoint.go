package mysql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/sink"
	"github.com/semel/semel/state"
)

const (
	format          = "1"
	checkpointTable = "semel_checkpoints"

	createCheckpoints = `CREATE TABLE IF NOT EXISTS ` + checkpointTable + ` (
		sink_table   VARCHAR(64)  NOT NULL,
		pipeline     VARCHAR(255) NOT NULL,
		partition_id INT          NOT NULL,
		format       INT          NOT NULL,
		topic_id     VARCHAR(64)  NOT NULL,
		next_offset  BIGINT       NOT NULL,
		PRIMARY KEY (sink_table, pipeline, partition_id)
	) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`

	ofPartition = ` WHERE sink_table = ? AND pipeline = ? AND partition_id = ?`

	errorDuplicateKey = 1062
)

// Checkpoint implements sink.Sink.
func (s *Sink) Checkpoint(ctx context.Context, partition int32) (checkpoint sink.Checkpoint, err error) {
	err = s.call(ctx, func(ctx context.Context) error {
		var found string
		err := s.db.QueryRowContext(ctx, `SELECT format, topic_id, next_offset FROM `+checkpointTable+ofPartition,
			s.config.Table, s.config.Pipeline, partition).Scan(&found, &checkpoint.Topic, &checkpoint.Offset)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return nil
		case err != nil:
			return err
		}
		return storedentry.CheckFormat(found, format)
	})
	return checkpoint, err
}

// advance comes first in a transaction. Its lock on the row makes other writers wait, and then fail.
func (s *Sink) advance(ctx context.Context, conn *sql.Conn, partition int32, previous, next sink.Checkpoint) error {
	args := []any{next.Topic, next.Offset, s.config.Table, s.config.Pipeline, partition}
	if previous == (sink.Checkpoint{}) {
		_, err := conn.ExecContext(ctx, `INSERT INTO `+checkpointTable+
			` (format, topic_id, next_offset, sink_table, pipeline, partition_id) VALUES (`+format+`, ?, ?, ?, ?, ?)`, args...)
		if serverError(err).Number == errorDuplicateKey {
			return state.ErrConflict
		}
		return err
	}
	result, err := conn.ExecContext(ctx, `UPDATE `+checkpointTable+` SET topic_id = ?, next_offset = ?`+ofPartition+
		` AND format = `+format+` AND topic_id = ? AND next_offset = ?`, append(args, previous.Topic, previous.Offset)...)
	if err != nil {
		return err
	}
	matched, err := result.RowsAffected()
	if err == nil && matched == 0 {
		return state.ErrConflict
	}
	return err
}
