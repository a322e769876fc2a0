package kafkaauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var account = aws.Credentials{AccessKeyID: "AKIDTEST", SecretAccessKey: "hunter2", SessionToken: "token-a+b/c="}

// onlyEnvironment leaves the SDK no source of credentials but the account's variables.
func onlyEnvironment(t *testing.T) {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"AWS_PROFILE": "", "AWS_DEFAULT_PROFILE": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_ACCESS_KEY": "", "AWS_SECRET_KEY": "",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "",
		"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "",
		"AWS_ACCESS_KEY_ID": account.AccessKeyID, "AWS_SECRET_ACCESS_KEY": account.SecretAccessKey, "AWS_SESSION_TOKEN": account.SessionToken,
	} {
		t.Setenv(name, value)
	}
}

// verify signs the message's request again, with the SDK's signer, which franz-go does not use.
func verify(t *testing.T, message []byte) error {
	var fields map[string]string
	if err := json.Unmarshal(message, &fields); err != nil {
		return err
	}
	at, err := time.Parse("20060102T150405Z", fields["x-amz-date"])
	if err != nil {
		return err
	}
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {fields["x-amz-expires"]}}
	request := &http.Request{Method: http.MethodGet, Header: http.Header{}, URL: &url.URL{Scheme: "https", Host: "127.0.0.1", Path: "/", RawQuery: query.Encode()}}
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), account, request, emptyBody, "kafka-cluster", "eu-west-1", at)
	if err == nil && !strings.HasSuffix(signed, "X-Amz-Signature="+fields["x-amz-signature"]) {
		return errors.New("the signature is wrong")
	}
	return err
}

// pingFakeMSK connects to a fake broker that checks signatures.
func pingFakeMSK(t *testing.T) error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		switch request := request.(type) {
		case *kmsg.SASLHandshakeRequest:
			if request.Mechanism != "AWS_MSK_IAM" {
				return nil, fmt.Errorf("the mechanism is %s", request.Mechanism), true
			}
			return request.ResponseKind(), nil, true
		case *kmsg.SASLAuthenticateRequest:
			response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
			response.SASLAuthBytes = []byte(`{"version": "2020_10_22"}`)
			if err := verify(t, request.SASLAuthBytes); err != nil {
				response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
			}
			return response, nil, true
		}
		return nil, nil, false
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.SASL(IAM()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	return client.Ping(t.Context())
}

func TestIAMSigns(t *testing.T) {
	onlyEnvironment(t)
	if err := pingFakeMSK(t); err != nil {
		t.Fatal(err)
	}
}

func TestIAMNamesWhatIsWrong(t *testing.T) {
	for want, variable := range map[string][2]string{
		"the signature is wrong":       {"AWS_SECRET_ACCESS_KEY", "wrong"},
		"cannot get AWS credentials":   {"AWS_SECRET_ACCESS_KEY", ""},
		"set AWS_REGION":               {"AWS_REGION", ""},
		"cannot read the AWS settings": {"AWS_PROFILE", "missing"},
	} {
		t.Run(want, func(t *testing.T) {
			onlyEnvironment(t)
			t.Setenv(variable[0], variable[1])
			err := pingFakeMSK(t)
			if wantFailure(t, err, true); !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
