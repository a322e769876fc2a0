package stack

import _ "embed"

//go:embed HostedPolicy.java
var hostedPolicy string

// compileHostedPolicy leaves the class in the broker's directory, and returns the settings that use it.
func (k *Kafka) compileHostedPolicy(jars string) (map[string]string, error) {
	if err := k.write("HostedPolicy.java", hostedPolicy); err != nil {
		return nil, err
	}
	settings := map[string]string{"create.topic.policy.class.name": "HostedPolicy", "alter.config.policy.class.name": "HostedPolicy"}
	return settings, runTool(k.Dir, "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "HostedPolicy.java")
}
