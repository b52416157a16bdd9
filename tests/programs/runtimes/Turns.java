import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.nio.charset.StandardCharsets;

/**
 * Loads copies of one class under new names, runs each in its turn, and logs when. With a second argument, two in three
 * are unloaded, so that later ones are compiled to their addresses.
 */
public class Turns extends ClassLoader {
    public static class Turn000 implements LongUnaryOperator {
        public long applyAsLong(long value) {
            for (int i = 0; i < 2000; i++)
                value = value * 6364136223846793005L + (value >>> 7);
            return value;
        }
    }

    static long total;

    public static void main(String[] arguments) throws Exception {
        byte[] model = Turns.class.getResourceAsStream("Turns$Turn000.class").readAllBytes();
        List<Object> kept = new ArrayList<>();
        StringBuilder log = new StringBuilder();
        for (int turn = 0; turn < Integer.parseInt(arguments[0]); turn++) {
            String name = "Turn".concat(Integer.toString(100 + turn));
            byte[] bytes = new String(model, StandardCharsets.ISO_8859_1).replace("Turn000", name)
                                                                         .getBytes(StandardCharsets.ISO_8859_1);
            long from = System.nanoTime();
            Object work = run(new Turns().defineClass(null, bytes, 0, bytes.length));
            log.append(name).append(' ').append(from).append(' ').append(System.nanoTime()).append('\n');
            if (arguments.length == 1 || turn % 3 == 0)
                kept.add(work);
            else
                System.gc();
        }
        System.out.print(log);
        total += kept.size();
    }

    static Object run(Class<?> kind) throws Exception {
        LongUnaryOperator work = (LongUnaryOperator) kind.getConstructor().newInstance();
        for (int i = 0; i < 15000; i++)
            total = work.applyAsLong(total + i);
        return work;
    }
}
