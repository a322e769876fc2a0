// This program drops retried payments, and then counts each shop's different customers in every ten
// minutes, early if a payment is large. It also warns of a customer who has paid and then been silent for a day.
//
//	go run ./examples/go 127.0.0.1:9092
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/semel/semel/processor"
	"github.com/semel/semel/topology"
)

type payment struct {
	ID       string    `json:"id"`
	Shop     string    `json:"shop"`
	Customer string    `json:"customer"`
	Cents    int64     `json:"cents"`
	Time     time.Time `json:"time"`
}

func build() (*topology.Topology, error) {
	id := topology.Text("id", func(p payment) string { return p.ID })
	shop := topology.Text("shop", func(p payment) string { return p.Shop })
	customer := topology.Text("customer", func(p payment) string { return p.Customer })

	b := topology.New("payments")
	clean := topology.From(b, "payments", topology.JSON[payment]()).
		EventTime(func(p payment) time.Time { return p.Time }).
		KeyedBy(id).
		KeyBy(id).
		Dedup("seen", topology.Within(time.Hour))
	clean.To("payments-clean", topology.Original[payment]())

	clean.KeyBy(shop).
		Window(topology.Tumbling(10*time.Minute).Grace(5*time.Second)).
		Trigger(firstLarge{cents: 100_000}).
		CountDistinct("customers", func(p payment) string { return p.Customer }).
		To("shop-customers", topology.JSON[topology.WindowCount]())

	topology.Process(clean.KeyBy(customer), "silence", func() topology.Processor[payment, string] { return silence{} }).
		To("silent-customers", topology.JSON[string]())
	return b.Build()
}

func run(brokers []string) error {
	t, err := build()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return processor.Run(ctx, t, processor.Config{Brokers: brokers})
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
