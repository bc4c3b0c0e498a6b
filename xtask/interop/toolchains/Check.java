import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;

/** What Java's build tools and test suites need of a host. */
public class Check {
    public static void main(String[] arguments) throws Exception {
        Files.writeString(Files.createTempFile("check", null), "temporary");
        Files.createDirectories(Path.of(System.getProperty("user.home"), ".m2", "repository"));
        NetworkInterface.getNetworkInterfaces();

        HttpServer server = HttpServer.create(new InetSocketAddress(0), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write("served".getBytes());
            exchange.close();
        });
        server.start();
        try {
            URI address = URI.create("http://localhost:" + server.getAddress().getPort());
            System.out.println(new String(address.toURL().openStream().readAllBytes()));
        } finally {
            server.stop(0);
        }
    }
}
