import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Map;

/** Modes: autocommit, and read-only transactions. Calls isValid() before each read, as pools do. */
public class WithJdbc {
    private static final String LOOKUP = "SELECT id, name, price FROM products WHERE id = ?";

    public static void main(String[] arguments) throws SQLException {
        boolean useTransactions = arguments[0].equals("read-only");

        try (Connection connection = openConnection(System.getenv())) {
            connection.setAutoCommit(!useTransactions);
            connection.setReadOnly(useTransactions);
            for (int i = 1; i < arguments.length; i++) {
                if (!connection.isValid(60)) {
                    throw new SQLException("Connection.isValid() returned false");
                }
                System.out.println(findProduct(connection, Integer.parseInt(arguments[i])));
                if (useTransactions) {
                    connection.commit();
                }
            }
        }
    }

    private static Connection openConnection(Map<String, String> env) throws SQLException {
        String url = String.format("jdbc:postgresql://%s:%s/%s",
                env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));

        return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
    }

    private static String findProduct(Connection connection, int id) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(LOOKUP)) {
            statement.setInt(1, id);
            try (ResultSet row = statement.executeQuery()) {
                if (!row.next()) {
                    return "none";
                }
                return row.getInt(1) + "|" + row.getString(2) + "|" + row.getBigDecimal(3);
            }
        }
    }
}
