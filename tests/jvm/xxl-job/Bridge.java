import com.google.gson.Gson;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Scanner;

/**
 * Lends xxl-job-core to a Python test. Each line of input gets one line of JSON in reply:
 *
 * <pre>
 * call METHOD TOKEN JSON   calls the executor at args[1] with the admin's own client
 * parse METHOD - JSON      reads a body into the class that the admin's METHOD takes
 * </pre>
 *
 * It works by reflection, since 2.x and 3.3 name their classes differently.
 */
public class Bridge {
    public static void main(String[] args) throws Exception {
        boolean old = args[0].equals("2");
        String home = old ? "com.xxl.job.core.biz." : "com.xxl.job.core.openapi.";
        Class<?> executor = Class.forName(home + "ExecutorBiz");
        Class<?> admin = Class.forName(home + "AdminBiz");
        Gson gson = new Gson();
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split(" ", 4);
            boolean calling = words[0].equals("call");
            Method method = named(calling ? executor : admin, words[1]);
            Object[] values = Arrays.stream(method.getGenericParameterTypes())
                    .map(type -> (Object) gson.fromJson(words[3], type))
                    .toArray();
            if (calling) {
                Object client = old ? oldClient(args[1], words[2]) : client(args[1], words[2], executor);
                System.out.println(gson.toJson(method.invoke(client, values)));
            } else {
                System.out.println(gson.toJson(values[0]));
            }
        }
    }

    static Object oldClient(String url, String token) throws Exception {
        return Class.forName("com.xxl.job.core.biz.client.ExecutorBizClient")
                .getConstructor(String.class, String.class, int.class)
                .newInstance(url, token, 10);
    }

    static Object client(String url, String token, Class<?> executor) throws Exception {
        Object http = Class.forName("com.xxl.tool.http.HttpTool").getMethod("createClient").invoke(null);
        Class<?> kind = http.getClass();
        Object header = Class.forName("com.xxl.job.core.constant.Const").getField("XXL_JOB_ACCESS_TOKEN").get(null);
        kind.getMethod("url", String.class).invoke(http, url);
        kind.getMethod("timeout", int.class).invoke(http, 10_000);
        kind.getMethod("header", String.class, String.class).invoke(http, header, token);
        return kind.getMethod("proxy", Class.class).invoke(http, executor);
    }

    static Method named(Class<?> owner, String name) {
        return Arrays.stream(owner.getMethods()).filter(each -> each.getName().equals(name)).findAny().get();
    }
}
