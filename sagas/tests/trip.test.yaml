saga: ../trip.yaml

given:
  agency: {stdout: "http://agency"}
  flight: {status: 201, json: {id: F1}}
  hotel: {status: 201, json: {id: H1}}
  car: {status: 201, json: {id: C1}}
  transfer: {status: 201, json: {id: T1}}
  insurance: {status: 201, json: {id: P1}}

cases:
  - name: everything is booked
    inputs: {city: Oslo, nights: 3}
    expect:
      status: completed
      calls: [agency, flight, hotel, car, transfer, insurance]
      sent:
        hotel: {method: POST, url: "http://agency/hotels", json: {city: Oslo, nights: 3}}
        transfer: {json: {flight: F1, hotel: H1}}
      outputs: {flight: F1, insurance: P1}

  - name: with no car, the hotel and the flight are cancelled
    given:
      car: {status: 409, json: {error: sold out}}
    expect:
      status: compensated
      error: sold out
      calls: [agency, flight, hotel, car, undo hotel, undo flight]

  - name: a booking whose reply is lost is cancelled by its key
    given:
      insurance: lost reply
    expect:
      status: compensated
      undone: [insurance, transfer, car, hotel, flight]
      sent:
        undo insurance: {method: DELETE, url: "http://agency/policies/by-key/<key>"}

  - name: a cancellation that keeps failing holds the flight until it is resumed
    given:
      car: refused
      undo hotel: [{status: 503}, {status: 503}, {status: 503}, ok]
    then: resume
    expect:
      status: compensated
      undone: [hotel, hotel, flight]
      sent: {undo hotel: 4}
