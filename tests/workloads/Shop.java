import java.util.zip.Deflater;

/** Prints a line once it is warm, and then splits its time between known methods. */
public class Shop {
  static int total;

  static void burn(int rounds) {
    for (int i = 0; i < rounds; i++) total = total * 31 + i;
  }

  static void sixty(int unit) {
    burn(6 * unit);
  }

  static void thirty(int unit) {
    burn(3 * unit);
  }

  static void ten(int unit) {
    burn(unit);
  }

  static void pack(Deflater deflater, byte[] data) {
    deflater.reset();
    deflater.setInput(data);
    deflater.finish();
    deflater.deflate(new byte[100]);
  }

  public static void main(String[] arguments) {
    Deflater deflater = new Deflater();
    for (int round = 0; ; round++) {
      // Rounds of a fixed length could fall in step with the sampling period.
      int unit = 5000 + (int) (Math.random() * 10000);
      sixty(unit);
      thirty(unit);
      ten(unit);
      pack(deflater, new byte[1000]);
      if (round == 8000) System.out.println("ready");
    }
  }
}
