package main

import (
	"fmt"
	"log"
	"time"

	"github.com/semel/semel/topology"
)

// The driver runs a topology with no broker.
func Example() {
	t, err := build()
	if err != nil {
		log.Fatal(err)
	}
	driver, err := t.NewDriver(topology.DriverConfig{Now: time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC)})
	if err != nil {
		log.Fatal(err)
	}
	pay := func(id, customer string, cents int, at string) topology.Record {
		return topology.Record{Key: []byte(id), Value: fmt.Appendf(nil, `{"id":%q,"shop":"deli","customer":%q,"cents":%d,"time":%q}`, id, customer, cents, at)}
	}
	err = driver.Send(
		pay("1", "ann", 500, "2026-03-01T12:00:00Z"),
		pay("1", "ann", 500, "2026-03-01T12:00:00Z"),
		pay("2", "bob", 250000, "2026-03-01T12:01:00Z"),
		pay("3", "bob", 300000, "2026-03-01T12:02:00Z"),
		pay("4", "bob", 500, "2026-03-02T12:01:30Z"),
	)
	if err != nil {
		log.Fatal(err)
	}
	outputs := driver.Outputs()
	for _, topic := range []string{"payments-clean", "shop-customers", "silent-customers"} {
		for _, output := range outputs {
			if output.Topic == topic {
				fmt.Println(topic, string(output.Value))
			}
		}
	}
	// Output:
	// payments-clean {"id":"1","shop":"deli","customer":"ann","cents":500,"time":"2026-03-01T12:00:00Z"}
	// payments-clean {"id":"2","shop":"deli","customer":"bob","cents":250000,"time":"2026-03-01T12:01:00Z"}
	// payments-clean {"id":"3","shop":"deli","customer":"bob","cents":300000,"time":"2026-03-01T12:02:00Z"}
	// payments-clean {"id":"4","shop":"deli","customer":"bob","cents":500,"time":"2026-03-02T12:01:30Z"}
	// shop-customers {"key":["deli"],"window_start":"2026-03-01T12:00:00Z","window_end":"2026-03-01T12:10:00Z","final":false,"value":2}
	// shop-customers {"key":["deli"],"window_start":"2026-03-01T12:00:00Z","window_end":"2026-03-01T12:10:00Z","final":true,"value":2}
	// silent-customers "ann"
}
