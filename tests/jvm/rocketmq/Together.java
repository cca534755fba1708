import java.util.Arrays;
import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.proxy.ProxyStartup;

/** Starts a name server, brokers and a proxy in one JVM. Usage: local|cluster BROKER.conf... */
public class Together {
    public static void main(String[] words) throws Exception {
        String mode = words[0];
        NamesrvStartup.main(new String[] {"-c", "name-server.conf"});
        if (mode.equals("cluster")) { // in local mode, the proxy starts its broker itself
            for (String settings : Arrays.copyOfRange(words, 1, words.length)) {
                startBroker(settings);
            }
        }
        ProxyStartup.main(new String[] {"-pm", mode, "-pc", "proxy.json", "-bc", words[1]});
    }

    /** The proxy needs a registered broker, whose own first try can come before it connects. */
    private static void startBroker(String settings) throws InterruptedException {
        var broker = BrokerStartup.createBrokerController(new String[] {"-c", settings});
        BrokerStartup.start(broker);
        var client = broker.getBrokerOuterAPI().getRemotingClient();
        while (client.getAvailableNameSrvList().isEmpty()) {
            Thread.sleep(20);
        }
        broker.registerBrokerAll(true, false, true);
    }
}
