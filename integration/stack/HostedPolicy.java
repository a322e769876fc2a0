import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Forbids and caps topic settings, as hosted services do. */
public class HostedPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final long MOST_BYTES = 2 << 20, LONGEST_MS = 30 * 86_400_000L;

    public void validate(CreateTopicPolicy.RequestMetadata request) {
        if (!request.topic().startsWith("__")) request.configs().forEach(HostedPolicy::check);
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        if (!request.resource().name().startsWith("__")) request.configs().forEach(HostedPolicy::check);
    }

    private static void check(String name, String value) {
        boolean refused = switch (name) {
            case "max.message.bytes" -> Long.parseLong(value) > MOST_BYTES;
            case "retention.ms" -> Long.parseLong(value) < 0 || Long.parseLong(value) > LONGEST_MS;
            default -> name.startsWith("segment.");
        };
        if (refused) throw new PolicyViolationException(name + "=" + value + " is not allowed on this plan");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
