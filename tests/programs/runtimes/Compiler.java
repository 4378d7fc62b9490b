import java.io.ByteArrayOutputStream;
import javax.tools.ToolProvider;

/** Runs javac with these arguments over and over: a busy JVM, with deep stacks that seldom repeat. */
public class Compiler {
    public static void main(String[] arguments) {
        while (ToolProvider.getSystemJavaCompiler().run(null, null, new ByteArrayOutputStream(), arguments) == 0)
            System.out.println("compiled");
    }
}
