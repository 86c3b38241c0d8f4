import java.util.zip.Deflater;

/** Prints a line once it is warm, and then splits its time between known methods. */
public class Shop {
  static int total;

  static void burn(int rounds) {
    for (int i = 0; i < rounds; i++) total = total * 31 + i;
  }

  static void sixty() {
    burn(60000);
  }

  static void thirty() {
    burn(30000);
  }

  static void ten() {
    burn(10000);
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
      sixty();
      thirty();
      ten();
      pack(deflater, new byte[1000]);
      if (round == 8000) System.out.println("ready");
    }
  }
}
