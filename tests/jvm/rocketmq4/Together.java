import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;

/** Starts a name server and a broker in one JVM. */
public class Together {
    public static void main(String[] words) {
        NamesrvStartup.main(new String[] {"-c", "name-server.conf"});
        BrokerStartup.main(new String[] {"-c", "broker.conf"});
    }
}
