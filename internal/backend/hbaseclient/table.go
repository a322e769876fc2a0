package hbaseclient

import (
	"context"
	"errors"
	"strings"

	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/proto"
)

const defaultNamespace = "default"

// Families holds the attributes of each column family, such as "TTL".
type Families map[string]map[string]string

// Describe asks the master for the table's families. It may return ErrNoTable.
func (c *Client) Describe(ctx context.Context) (Families, error) {
	var families Families
	err := c.retry(ctx, func() error {
		reply := new(pb.GetTableDescriptorsResponse)
		if err := c.askMaster(ctx, "GetTableDescriptors", &pb.GetTableDescriptorsRequest{TableNames: []*pb.TableName{c.tableName()}}, reply); err != nil {
			return err
		}
		if len(reply.TableSchema) == 0 {
			return ErrNoTable
		}
		families = Families{}
		for _, family := range reply.TableSchema[0].ColumnFamilies {
			attributes := map[string]string{}
			for _, pair := range family.Attributes {
				attributes[string(pair.First)] = string(pair.Second)
			}
			families[string(family.Name)] = attributes
		}
		return nil
	})
	return families, err
}

// Create makes the table, unless it exists, and waits until its regions are listed.
func (c *Client) Create(ctx context.Context, families Families, splits [][]byte) error {
	schema := &pb.TableSchema{TableName: c.tableName()}
	for name, attributes := range families {
		family := &pb.ColumnFamilySchema{Name: []byte(name)}
		for key, value := range attributes {
			family.Attributes = append(family.Attributes, &pb.BytesBytesPair{First: []byte(key), Second: []byte(value)})
		}
		schema.ColumnFamilies = append(schema.ColumnFamilies, family)
	}
	err := c.retry(ctx, func() error {
		err := c.askMaster(ctx, "CreateTable", &pb.CreateTableRequest{TableSchema: schema, SplitKeys: splits}, new(pb.CreateTableResponse))
		if e, _ := errors.AsType[exception](err); e.class == "TableExistsException" {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.retry(ctx, func() error {
		_, err := c.locate(ctx)
		if errors.Is(err, ErrNoTable) {
			return errNoRegion
		}
		return err
	})
}

func (c *Client) tableName() *pb.TableName {
	namespace, name, qualified := strings.Cut(c.config.Table, ":")
	if !qualified {
		namespace, name = defaultNamespace, namespace
	}
	return &pb.TableName{Namespace: []byte(namespace), Qualifier: []byte(name)}
}

func (c *Client) askMaster(ctx context.Context, method string, request, response proto.Message) error {
	master := new(pb.Master)
	if err := c.readZNode(ctx, "master", master); err != nil {
		return err
	}
	return c.send(ctx, server{addressOf(master.GetMaster()), region.MasterClient}, &call{method: method, request: request, response: response})
}
