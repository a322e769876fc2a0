package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func init() { register(newHealth) }

const (
	healthTimeout  = 3 * time.Second
	maxHealthBytes = 4 << 10
)

func newHealth() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask a running instance whether it is alive, or ready",
		Long: `Ask a running instance for /healthz, or /readyz, and exit 1 unless it passes.
It is the health check of an image that has no shell.`,
		Example: `  semel health
  semel health --ready --address 127.0.0.1:9465`,
		Args: arguments(),
	}
	address := cmd.Flags().String("address", cmp.Or(os.Getenv("SEMEL_HTTP"), "127.0.0.1:9464"), "the instance's http.listen; $SEMEL_HTTP sets the default")
	ready := cmd.Flags().Bool("ready", false, "ask for /readyz")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		route := "/healthz"
		if *ready {
			route = "/readyz"
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), healthTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+strings.TrimPrefix(*address, "http://")+route, nil)
		if err != nil {
			return usagef("write --address as host:port: %w", err)
		}
		// This transport ignores $HTTP_PROXY, which containers often inherit.
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return fmt.Errorf("no instance answers at %s; is that its http.listen? %w", *address, err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxHealthBytes))
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %d: %s", route, response.StatusCode, strings.TrimSpace(string(body)))
		}
		_, err = cmd.OutOrStdout().Write(body)
		return err
	}
	return cmd
}
