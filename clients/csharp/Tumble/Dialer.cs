using System;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;
using System.Threading.Tasks;

namespace Tumble
{
    /// <summary>Opens a TCP or TLS stream.</summary>
    internal static class Dialer
    {
        /// <summary>Null if it is not HOST:PORT, with tcp:// or tls:// in front or neither.</summary>
        public static Uri Parse(string address)
        {
            Uri.TryCreate(address.Contains("://") ? address : "tcp://" + address, UriKind.Absolute, out Uri url);
            return url != null && (url.Scheme == "tcp" || url.Scheme == "tls") && url.Port > 0 ? url : null;
        }

        public static bool IsRefusedCertificate(Exception error) =>
            error != null && (error is AuthenticationException || IsRefusedCertificate(error.InnerException));

        public static Stream Open(string address, X509Certificate pinned, TimeSpan timeout)
        {
            Uri url = Parse(address);
            if (url == null)
                throw new ArgumentException($"got the address \"{address}\"; want HOST:PORT or tls://HOST:PORT");
            if (pinned != null && url.Scheme != "tls")
                throw new ArgumentException($"a certificate is pinned, but \"{address}\" doesn't start with tls://");
            try
            {
                Stream stream = new NetworkStream(Connect(url, timeout), true);
                return url.Scheme == "tls" ? Secure(stream, url.DnsSafeHost, pinned, timeout) : stream;
            }
            catch (Exception error)
            {
                throw new TumbleException("disconnected",
                    $"can't connect to {address}: {error.GetBaseException().Message}", cause: error);
            }
        }

        static Socket Connect(Uri url, TimeSpan timeout)
        {
            Exception failure = new IOException("the host has no address");
            IPAddress[] hosts = IPAddress.TryParse(url.DnsSafeHost, out IPAddress literal)
                ? new[] { literal }
                : Dns.GetHostAddresses(url.DnsSafeHost);
            foreach (IPAddress host in hosts)
            {
                Socket socket = null;
                try
                {
                    socket = new Socket(host.AddressFamily, SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
                    socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true);
                    Finish(socket.ConnectAsync(host, url.Port), timeout);
                    return socket;
                }
                catch (Exception error)
                {
                    socket?.Dispose();
                    failure = error;
                }
            }
            throw failure;
        }

        static Stream Secure(Stream plain, string host, X509Certificate pinned, TimeSpan timeout)
        {
            SslStream stream = pinned == null
                ? new SslStream(plain)
                : new SslStream(plain, false, (sender, shown, chain, errors) =>
                    shown != null && shown.GetRawCertData().SequenceEqual(pinned.GetRawCertData()));
            try
            {
                // On the pool, so that no runtime resumes the handshake on a game's thread while that waits here.
                Finish(Task.Run(() => stream.AuthenticateAsClientAsync(host, null, SslProtocols.None, false)), timeout);
                return stream;
            }
            catch
            {
                plain.Dispose();
                throw;
            }
        }

        static void Finish(Task task, TimeSpan timeout)
        {
            if (!task.Wait(timeout)) throw new TimeoutException("it took too long");
        }
    }
}
