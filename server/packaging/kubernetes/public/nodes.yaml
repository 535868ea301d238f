# A patch of the StatefulSet. It repeats the variables that others refer to, since a patch's own come first.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tumble
spec:
  template:
    spec:
      containers:
        - name: tumble
          env:
            - name: POD_NAME
            - name: DOMAIN
              value: play.example.com
            - name: TUMBLE_ADVERTISE_HTTP
              value: https://$(POD_NAME).$(DOMAIN):7421
            - name: TUMBLE_ALLOW_HOST
              value: $(DOMAIN)
            - name: TUMBLE_ALLOW_ORIGIN
              value: https://$(DOMAIN):7421
            - name: TUMBLE_TLS_CERT
              value: /etc/tumble/tls/tls.crt
            - name: TUMBLE_TLS_KEY
              value: /etc/tumble/tls/tls.key
          volumeMounts:
            - name: tls
              mountPath: /etc/tumble/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: tumble-tls
            defaultMode: 0440
