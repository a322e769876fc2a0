package kafkaauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	msk "github.com/twmb/franz-go/pkg/sasl/aws"
)

// IAM signs in to Amazon MSK with what the AWS SDK's default chain of credentials finds.
func IAM() sasl.Mechanism {
	chain := sync.OnceValues(loadChain)
	return mechanism{"AWS_MSK_IAM", func(ctx context.Context, broker string) (sasl.Session, []byte, error) {
		settings, err := chain()
		if err != nil {
			return nil, nil, refusedf("cannot read the AWS settings: %w; check AWS_PROFILE and ~/.aws/config", err)
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		keys, err := settings.Credentials.Retrieve(ctx)
		if err != nil {
			err = fmt.Errorf("cannot get AWS credentials: %w; give this process a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
			if _, outage := errors.AsType[net.Error](err); !outage {
				err = refusal{err}
			}
			return nil, nil, err
		}
		auth := msk.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "semel"}
		session, message, err := auth.AsManagedStreamingIAMMechanism().Authenticate(ctx, broker)
		if err != nil {
			return nil, nil, refusedf("cannot sign for AWS: %w; set AWS_REGION", err)
		}
		return session, message, nil
	}}
}

func loadChain() (aws.Config, error) {
	return config.LoadDefaultConfig(context.Background(),
		// The SDK's cache hides a caller's deadline from the request that it makes.
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)),
		// A broker ends a session when its credentials expire, so a new one needs some with time left.
		config.WithCredentialsCacheOptions(func(cache *aws.CredentialsCacheOptions) { cache.ExpiryWindow = 5 * time.Minute }))
}
