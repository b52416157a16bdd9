// Ordinary work below a known chain of calls: level0 calls level1, and so on, by the route that ends in its name.
import java.util.*;
import java.util.regex.Pattern;

public class Levels {
    static final Pattern DIGITS = Pattern.compile("w(\\d+)1");

    static List<String> words(int n) {
        List<String> words = new ArrayList<>();
        for (int i = 0; i < n; i++) words.add("w" + i * 7919 % 1009);
        return words;
    }

    static int level3a(int n) {
        Map<String, Integer> counts = new TreeMap<>();
        for (String word : words(n)) counts.merge(word, 1, Integer::sum);
        return (int) counts.values().stream().sorted().count();
    }

    static int level3b(int n) { return DIGITS.matcher(String.join(" ", words(n))).replaceAll("$1").length(); }
    static int level2a(int n) { return level3a(n) + 1; }
    static int level2b(int n) { return level3b(n) + 1; }
    static int level1a(int n) { return level2a(n) + 1; }
    static int level1b(int n) { return level2b(n) + 1; }
    static int level0(int n) { return level1a(n) + level1b(n); }

    public static void main(String[] arguments) {
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        long total = 0;
        while (threads.getCurrentThreadCpuTime() < Long.parseLong(arguments[0]) * 1000000) total += level0(400);
        System.out.println(ProcessHandle.current().pid() + " " + total);
    }
}
